"""Feeds numbered records to a group of copies while a seeded schedule breaks things."""

import contextlib
import json
import random
import signal
import threading
import time
from collections import Counter

import pymysql
from confluent_kafka import KafkaException, Producer

from chaos import checker, records
from support.waiting import wait_until

SERVICES = ("kafka", "db2", "oceanbase")
SESSION_SECONDS = 4
# How long each fault's share of the records takes to flow.
SHARE_SECONDS = 3

# `journal` has no key, so it keeps every replay. The cache is small, so that Db2 is always in use.
JOB = """
SET 'dead-letter.topic' = '{letters}';
CREATE TABLE events (n BIGINT, k INT, product INT, pt AS PROCTIME()) WITH (
    'connector' = 'kafka', 'format' = 'json', {events},
    'properties.group.protocol' = '{protocol}', 'properties.session.timeout.ms' = '{session}s',
    'properties.heartbeat.interval.ms' = '300', 'properties.auto.commit.interval.ms' = '200');
CREATE TABLE products (ID INT, NAME STRING, PRICE DECIMAL(9, 2)) WITH (
    'connector' = 'db2-x', {products},
    'lookup.cache-type' = 'lru', 'lookup.cache.max-rows' = '4000', 'lookup.cache.ttl' = '10000');
CREATE TABLE journal (n BIGINT, k INT, name VARCHAR(40), price DECIMAL(9, 2)) WITH (
    'connector' = 'mysql-x', {journal}, 'sink.buffer-flush.interval' = '700');
CREATE TABLE latest (n BIGINT, k INT, name VARCHAR(40), price DECIMAL(9, 2), PRIMARY KEY (k) NOT ENFORCED) WITH (
    'connector' = 'mysql-x', {latest}, 'sink.buffer-flush.interval' = '1000', 'sink.all-replace' = 'true');
CREATE VIEW enriched AS
    SELECT e.n, e.k, p.NAME, p.PRICE
    FROM events e LEFT JOIN products FOR SYSTEM_TIME AS OF e.pt p ON e.product = p.ID;
INSERT INTO journal SELECT * FROM enriched;
INSERT INTO latest SELECT * FROM enriched;
"""


class Feed(threading.Thread):
    """Produces records up to `allowed`, at a steady rate."""

    def __init__(self, kafka, topic, count, rate):
        super().__init__(daemon=True)
        self.topic, self.count, self.rate = topic, count, rate
        self.allowed, self.errors = 0, []
        config = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        self.producer = Producer({**kafka.client_config, **config, "delivery.report.only.error": True})

    def run(self):
        sent = 0
        while sent < self.count:
            until = min(self.allowed, sent + max(1, self.rate // 20))
            for n in range(sent, until):
                partition = records.key(n) % records.PARTITIONS
                self.producer.produce(self.topic, records.payload(n), partition=partition, on_delivery=self.note)
            sent = until
            time.sleep(0.05)
        if self.producer.flush(300):
            self.errors.append("not delivered")

    def note(self, error, _):
        self.errors += [error] if error else []


class Run:
    def __init__(self, enrichd, kafka, db2, oceanbase, faults, seed, protocol="classic", say=print):
        self.enrichd, self.kafka, self.oceanbase, self.faults, self.say = enrichd, kafka, oceanbase, faults, say
        self.random = random.Random(seed)
        self.topic, self.letters, self.group = kafka.topic(records.PARTITIONS), kafka.topic(), kafka.group()
        products = [(product, *records.details(product)) for product in range(records.PRODUCTS)]
        table = db2.table("ID INT PRIMARY KEY, NAME VARCHAR(40), PRICE DECIMAL(9, 2)", products)
        script = JOB.format(
            letters=self.letters,
            events=kafka.options(self.topic, self.group),
            protocol=protocol,
            session=SESSION_SECONDS,
            products=db2.options(table),
            journal=oceanbase.options("journal"),
            latest=oceanbase.options("latest"),
        )
        self.job = enrichd.job(script)
        self.copies, self.stopping, self.done = [], [], Counter()

    def add_copy(self):
        self.copies.append(self.enrichd.start("run", self.job))

    def take_copy(self):
        return self.copies.pop(self.random.randrange(len(self.copies)))

    def kill_copy(self):
        self.take_copy().kill()
        self.add_copy()

    def stop_copy(self):
        self.stopping.append(self.take_copy())
        self.stopping[-1].signal(signal.SIGTERM)
        if not self.copies:
            self.add_copy()

    def freeze_copy(self, seconds):
        copy = self.random.choice(self.copies)
        copy.signal(signal.SIGSTOP)
        time.sleep(seconds)
        copy.signal(signal.SIGCONT)

    def restart(self, service):
        self.faults.kill(service)
        self.faults.start(service)

    def freeze_service(self):
        service = self.random.choice(SERVICES)
        self.faults.freeze(service)
        time.sleep(self.random.uniform(1, SESSION_SECONDS + 2))
        self.faults.thaw(service)

    def cut(self):
        for service in SERVICES:
            self.faults.cut(service)

    def schedule(self, count):
        """Shuffled decks, so that ten faults hold every kind."""
        deck = {
            "kill a copy": self.kill_copy,
            "freeze a copy past its session": lambda: self.freeze_copy(SESSION_SECONDS + self.random.uniform(0, 3)),
            "freeze a copy briefly": lambda: self.freeze_copy(self.random.uniform(0.5, SESSION_SECONDS)),
            "add a copy": self.add_copy,
            "stop a copy": self.stop_copy,
            **{f"restart {service}": lambda service=service: self.restart(service) for service in SERVICES},
            "freeze a service": self.freeze_service,
            "cut all connections": self.cut,
        }
        cards = [card for _ in range(0, count, len(deck)) for card in self.random.sample(list(deck.items()), len(deck))]
        return cards[:count]

    def committed(self):
        """Empty while the broker cannot say."""
        for copy in self.copies:
            assert copy.running, f"a copy ended unasked, with exit {copy.process.returncode}:\n{copy.stderr[-3000:]}"
        with contextlib.suppress(KafkaException):
            return self.kafka.committed(self.group, self.topic)
        return {}

    def wait_for_progress(self, feed):
        """A fault means most when rows are on their way."""
        before = min(sum(self.committed().values()), feed.allowed - 1)
        wait_until(lambda: sum(self.committed().values()) > before, "the group to make progress", timeout=180)

    def play(self, count, fault_count):
        share = count // (fault_count + 1)
        feed = Feed(self.kafka, self.topic, count, share // SHARE_SECONDS)
        feed.start()
        for _ in range(3):
            self.add_copy()
        for index, (name, fault) in enumerate(self.schedule(fault_count), 1):
            feed.allowed = share * index
            # The other faults come on top of the one before.
            if self.random.random() < 0.7 or index == 1:
                self.wait_for_progress(feed)
            time.sleep(self.random.uniform(0, 0.7))
            self.say(f"{index:4}. {name} ({len(self.copies)} running)")
            fault()
            self.done[name] += 1
        feed.allowed = count
        feed.join()
        ends = self.kafka.end_offsets(self.topic)
        assert not feed.errors and sum(ends.values()) == count, (
            f"the topic does not hold the records: {feed.errors[:3]}"
        )
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.committed() == ends, timeout=120 + count // 2000)
        committed = self.committed()
        for copy in self.copies:
            copy.stop()
        # A copy that is stopped in an outage may run out of time, but it must end.
        assert {copy.wait().returncode for copy in self.stopping} <= {0, 1, -signal.SIGTERM}
        lags = {partition: end - committed.get(partition, 0) for partition, end in ends.items()}
        letters = [json.loads(letter["payload"])["n"] for letter in self.kafka.consume_json(self.letters)]
        return checker.check(count, self.rows("journal"), self.rows("latest"), letters, lags)

    def rows(self, table):
        with self.oceanbase.connect() as connection, connection.cursor(pymysql.cursors.SSCursor) as cursor:
            cursor.execute(f"SELECT n, k, name, price FROM {table}")
            yield from cursor
