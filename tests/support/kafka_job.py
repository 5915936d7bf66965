"""A job that passes numbered records from Kafka to stdout, for tests of the consumer group."""

import re
import threading
import urllib.request
from contextlib import contextmanager

from support.relay import free_port
from support.services import sql_options
from support.waiting import wait_until

# Quick to notice a change, and still safe on a busy machine.
BRISK = {
    "properties.session.timeout.ms": 6000,
    "properties.heartbeat.interval.ms": 200,
    "properties.auto.commit.interval.ms": 100,
}
PRINT = "'connector' = 'print'"


def numbered(*bounds):
    return [{"n": n} for n in range(*bounds)]


def numbers(*runs):
    return sorted(row["n"] for run in runs for row in run.rows)


@contextmanager
def traffic(job):
    """Numbered records flow for as long as the block lasts. The list then holds their numbers."""
    sent, ended = [], threading.Event()

    def flow():
        while not ended.wait(0.01):
            job.produce(numbered(len(sent), len(sent) + 60))
            sent.extend(range(len(sent), len(sent) + 60))

    thread = threading.Thread(target=flow)
    thread.start()
    try:
        yield sent
    finally:
        ended.set()
        thread.join()


class KafkaJob:
    """Has a topic and a group of its own. Each method takes options of the source table; None removes one."""

    def __init__(self, enrichd, kafka, partitions=1, config=None, columns="n BIGINT", sink=PRINT, sink_columns=None):
        self.enrichd, self.kafka = enrichd, kafka
        self.topic, self.group = kafka.topic(partitions, config=config), kafka.group()
        self.columns, self.sink, self.sink_columns = columns, sink, sink_columns

    def script(self, options=None):
        options = {
            "connector": "kafka",
            "format": "json",
            "topic": self.topic,
            "properties.bootstrap.servers": self.kafka.bootstrap,
            "properties.group.id": self.group,
            **BRISK,
            **(options or {}),
        }
        options = sql_options({name: value for name, value in options.items() if value is not None})
        sink_columns = self.sink_columns or re.sub(r" METADATA( FROM '[^']*')?", "", self.columns)
        return self.enrichd.job(f"""
            CREATE TABLE source ({self.columns}) WITH ({options});
            CREATE TABLE sink ({sink_columns}) WITH ({self.sink});
            INSERT INTO sink SELECT * FROM source;""")

    def produce(self, values, **fields):
        self.kafka.produce(self.topic, values, **fields)

    def drain(self, options=None, *arguments, **how):
        return self.enrichd.drain(self.script(options), *arguments, **how)

    def start(self, options=None, *arguments, **how):
        """The daemon also gets `metric(name)`: the sum of its series, or None if there are none."""
        address = f"127.0.0.1:{free_port()}"
        listen = ("--set", f"http.listen={address}")
        daemon = self.enrichd.start("run", self.script(options), "--format", "json", *listen, *arguments, **how)
        daemon.metric = lambda name: metric(address, name)
        return daemon

    def committed(self):
        return self.kafka.committed(self.group, self.topic)

    def is_caught_up(self):
        return self.committed() == self.kafka.end_offsets(self.topic)

    def wait_for_shares(self, *sizes):
        """Until the group's members hold so many partitions each."""
        wait_until(lambda: sorted(map(len, self.kafka.members(self.group))) == sorted(sizes), f"shares of {sizes}")


def metric(address, name):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as page:
            values = re.findall(rf"^enrichd_{name}(?:{{.*}})? (\S+)$", page.read().decode(), re.MULTILINE)
    except OSError:
        return None
    return sum(map(float, values)) if values else None
