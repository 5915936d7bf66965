"""A job that copies a topic to a table, for the tests of the database sink."""

import re

from support.daemon import json_lines
from support.services import sql_options


class SinkJob:
    """`columns` are the source's and the sink's. `options` add to the sink's, and None removes one."""

    def __init__(self, enrichd, kafka, oceanbase, columns, key=None, options=None, *, source=None, partitions=1):
        self.enrichd, self.kafka = enrichd, kafka
        self.topic, self.group = kafka.topic(partitions), kafka.group()
        self.columns, self.key = columns, key
        login = {"url": oceanbase.url, "username": oceanbase.user, "password": oceanbase.password}
        self.options = {"connector": "oceanbase", "table-name": "t", **login, **(options or {})}
        self.source = {"connector": "kafka", "format": "json", **(source or {})}
        self._letters = enrichd.folder / f"{self.group}.dead"
        self.with_dead_letters = ("--dead-letter", self._letters)

    @property
    def path(self):
        key = f", PRIMARY KEY ({self.key}) NOT ENFORCED" if self.key else ""
        options = {name: value for name, value in self.options.items() if value is not None}
        return self.enrichd.job(f"""
            CREATE TABLE source ({self.columns})
            WITH ({sql_options(self.source)}, {self.kafka.options(self.topic, self.group)});
            CREATE TABLE sink ({self.columns}{key}) WITH ({sql_options(options)});
            INSERT INTO sink SELECT * FROM source;""")

    def send(self, records, **fields):
        self.kafka.produce(self.topic, records, **fields)

    def drain(self, records=(), *arguments, **options):
        self.send(records)
        return self.enrichd.drain(self.path, *arguments, **options)

    def start(self, *arguments):
        return self.enrichd.start("run", self.path, *arguments)

    def check(self, *arguments, expect=0):
        """All that `enrichd check` prints."""
        result = self.enrichd.run("check", self.path, *arguments, expect=expect)
        return result.stdout + result.stderr

    @property
    def committed(self):
        return sum(self.kafka.committed(self.group, self.topic).values())

    @property
    def dead_letters(self):
        return json_lines(self._letters.read_text()) if self._letters.exists() else []


def inserted_keys(relay):
    """For each INSERT that has passed the relay, the whole numbers with which its rows start."""
    lists = re.findall(rb"INSERT INTO [^()]+\([^()]+\) VALUES ((?:\([^()]*\),?)+)", bytes(relay.sent))
    return [[int(key) for key in re.findall(rb"\((-?\d+)", rows)] for rows in lists]
