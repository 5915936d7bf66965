"""Feeds numbered records to a group of copies while a seeded schedule breaks things."""

import contextlib
import random
import signal
import threading
import time

from confluent_kafka import KafkaException, Producer

from chaos import checker, faults
from chaos.records import PARTITIONS, Records, key
from support.waiting import wait_until

COPIES = 3
# How long each fault's share of the records takes to flow.
SHARE_SECONDS = 2
TICKS_A_SECOND = 10


class Feed(threading.Thread):
    """Produces records up to `allowed`, at a steady rate."""

    def __init__(self, kafka, topic, records, share):
        super().__init__(daemon=True)
        self.topic, self.records, self.share = topic, records, share
        self.sent, self.allowed, self.errors = 0, 0, []
        config = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "delivery.report.only.error": True}
        self.producer = Producer(kafka.client_config | config, on_delivery=lambda error, _: self.errors.append(error))

    def allow_more(self):
        """For a fault that needs records of its own. They are a part of the next share."""
        self.allowed += self.share // 2

    def run(self):
        while self.sent < self.records.count:
            until = min(self.allowed, self.sent + max(1, self.share // SHARE_SECONDS // TICKS_A_SECOND))
            for n in range(self.sent, until):
                self.producer.produce(self.topic, self.records.payload(n), partition=key(n) % PARTITIONS)
            self.sent = until
            time.sleep(1 / TICKS_A_SECOND)
        if self.producer.flush(300):
            self.errors.append("not delivered")


class Run:
    """`kinds` names the faults to draw from. By default they are all that fit the job, and each comes once."""

    def __init__(self, job, services, count, fault_count=None, kinds=None, seed=1, say=print):
        self.job, self.services, self.say = job, services, say
        self.random = random.Random(seed)
        kinds = kinds or faults.kinds_for(job)
        self.schedule = self.draw(kinds, fault_count or len(kinds))
        self.records = Records(count)
        self.feed = Feed(job.kafka, job.source, self.records, count // (len(self.schedule) + 1))
        self.copies, self.stopping = [], []

    def draw(self, kinds, count):
        """Shuffled decks, so that every kind comes before any comes again."""
        return [kind for _ in range(0, count, len(kinds)) for kind in self.random.sample(kinds, len(kinds))][:count]

    def add_copy(self):
        self.copies.append(self.job.enrichd.start("run", self.job.path))

    def start_copies(self):
        self.copies = []
        for _ in range(COPIES):
            self.add_copy()

    def take_copy(self):
        return self.copies.pop(self.random.randrange(len(self.copies)))

    def committed(self):
        """Empty while the broker cannot say."""
        for copy in self.copies:
            assert copy.running, f"a copy ended unasked, with exit {copy.process.returncode}:\n{copy.stderr[-3000:]}"
        with contextlib.suppress(KafkaException):
            return self.job.kafka.committed(self.job.group, self.job.source)
        return {}

    def wait_for_progress(self):
        """A fault means most when rows are on their way."""
        before = min(sum(self.committed().values()), self.feed.allowed - 1)
        wait_until(lambda: sum(self.committed().values()) > before, "the group to make progress", 180, interval=0.2)

    def play(self):
        self.feed.start()
        self.start_copies()
        for index, kind in enumerate(self.schedule, 1):
            self.job.raise_prices()
            self.feed.allowed = self.feed.share * index
            # The other faults come on top of the one before.
            if self.random.random() < 0.7 or index == 1:
                self.wait_for_progress()
            time.sleep(self.random.uniform(0, 0.5))
            self.job.look(self.feed.sent - self.feed.share)
            self.say(f"{index:4}. {kind} ({len(self.copies)} running)")
            faults.KINDS[kind](self)
        self.job.raise_prices()
        lags = self.finish()
        self.say("checking")
        job = self.job
        return checker.check(self.records, job.sinks(), job.sightings, job.letters(), lags, job.allowed)

    def finish(self):
        """Lets the copies work through every record, stops them, and returns each partition's lag."""
        self.feed.allowed = self.records.count
        self.feed.join()
        ends = self.job.kafka.end_offsets(self.job.source)
        assert not self.feed.errors and sum(ends.values()) == self.records.count, (
            f"the topic does not hold the records: {self.feed.errors[:3]}"
        )
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.committed() == ends, timeout=120 + self.records.count // 2000, interval=0.5)
        committed = self.committed()
        for copy in self.copies:
            copy.stop()
        # A copy that is stopped may run out of time in an outage, or meet a harmed table, but it must end.
        assert {copy.wait().returncode for copy in self.stopping} <= {0, 1, 2, -signal.SIGTERM}
        return {partition: end - committed.get(partition, 0) for partition, end in ends.items()}
