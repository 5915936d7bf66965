"""Change events for tests: those that the real producers made, and more in Canal's form."""

import json

from support.services import ROOT


def captured(name, *tables):
    """The (key, value) pairs of tests/changes/NAME.tsv, for these tables or for all. A tombstone goes with its delete."""
    pairs, table = [], None
    for line in (ROOT / "tests/changes" / f"{name}.tsv").read_text().split("\n")[:-1]:
        key, value = (None if part == "null" else part for part in line.split("\t"))
        if value:
            event = json.loads(value)
            event = event.get("payload", event)
            table = event.get("source", event)["table"]
        if table in tables or not tables:
            pairs.append((key, value))
    return pairs


def canal(kind, types, row, old=None, table="orders", time=0, key=("id",)):
    def as_text(values):
        return [{name: None if value is None else str(value) for name, value in values.items()}]

    event = {"data": as_text(row), "old": old and as_text(old), "mysqlType": dict(types), "pkNames": key}
    return event | {"database": "shop", "table": table, "es": time, "isDdl": False, "sql": "", "type": kind}


def canal_insert(row, **fields):
    """Its columns are INT or VARCHAR, as their values are."""
    types = {name: "int(11)" if isinstance(value, int) else "varchar(20)" for name, value in row.items()}
    return canal("INSERT", types, row, **fields)


def canal_ddl(sql, table="orders", time=0):
    event = {"data": None, "old": None, "mysqlType": None, "pkNames": None}
    return event | {"database": "shop", "table": table, "es": time, "isDdl": True, "sql": sql, "type": "ALTER"}


def debezium(op, fields, before=None, after=None, **source):
    """A field's type is Connect's, or a pair of that and Debezium's name for it."""

    def field(name, ty):
        return {"field": name} | (
            {"type": ty} if isinstance(ty, str) else {"type": ty[0], "name": f"io.debezium.{ty[1]}"}
        )

    schema = {"fields": [{"field": "after", "fields": [field(*pair) for pair in fields.items()]}]}
    source = {"db": "shop", "table": "orders"} | source
    return {"schema": schema, "payload": {"before": before, "after": after, "source": source, "op": op}}


class PipelineJob:
    """A pipeline file from a topic of its own into the test's database."""

    def __init__(self, enrichd, kafka, oceanbase, partitions=1, source=None, sink=None, **blocks):
        self.enrichd, self.kafka = enrichd, kafka
        self.topic, self.group = kafka.topic(partitions), kafka.group()
        source = {
            "type": "kafka",
            "topic": self.topic,
            "properties.bootstrap.servers": kafka.bootstrap,
            "properties.group.id": self.group,
            "properties.auto.commit.interval.ms": 200,
            "format": "canal-json",
        } | (source or {})
        sink = {
            "type": "oceanbase",
            "url": oceanbase.url,
            "username": oceanbase.user,
            "password": oceanbase.password,
            "schema-name": oceanbase.database,
            "buffer-flush.interval": "100ms",
        } | (sink or {})
        self.path = enrichd.job(json.dumps({"source": source, "sink": sink, **blocks}, indent=2), ".yaml")

    def produce(self, *events, partition=0):
        self.kafka.produce(self.topic, events, partition)

    def produce_pairs(self, pairs):
        for key, value in pairs:
            self.kafka.produce(self.topic, [value], key=key)

    def start(self, *arguments):
        return self.enrichd.start("run", self.path, *arguments)

    def drain(self, *arguments, **options):
        return self.enrichd.drain(self.path, *arguments, **options)

    def replay(self):
        return self.drain("--set", f"table.source.properties.group.id={self.kafka.group()}")

    def committed(self):
        return self.kafka.committed(self.group, self.topic)

    def is_done(self):
        return self.committed() == self.kafka.end_offsets(self.topic)
