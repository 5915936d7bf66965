"""A table that is changed at random, and its copy, which daemons keep in step while they are killed."""

import os
from random import Random

import pytest

from support.changes import PipelineJob, canal, canal_ddl

PARTITIONS, CHANGES, WAVES = 3, 4000, 8
SEEDS = [int(seed) for seed in os.environ.get("TEST_SEEDS", "1").split()]
VALUES = {
    "int(11)": lambda random: random.randrange(-(10**9), 10**9),
    "varchar(20)": lambda random: "".join(random.choices("ab 'é\\🙂", k=random.randrange(12))),
    "decimal(10,2)": lambda random: f"{random.randrange(-9999, 9999)}.{random.randrange(100):02}",
    "date": lambda random: f"{random.randrange(1950, 2050)}-02-{random.randrange(1, 29):02}",
}


class Source:
    """Runs each change on a real table, and queues its event as Canal would: rows by their key, DDL to partition 0."""

    def __init__(self, cursor, random):
        self.cursor, self.random = cursor, random
        self.types, self.rows, self.clock = {"id": "bigint(20)", "c0": "varchar(20)", "c1": "int(11)"}, {}, 0
        self.queues = [[] for _ in range(PARTITIONS)]
        self.counts = dict.fromkeys(["insert", "update", "move", "delete", "add", "rename"], 0)
        cursor.execute("CREATE TABLE original (id BIGINT PRIMARY KEY, c0 VARCHAR(20), c1 INT)")

    def change(self):
        self.clock += 1
        kind = self.random.choices(list(self.counts), [500, 330, 30, 130, 3, 5])[0] if self.rows else "insert"
        self.counts[kind] += 1
        getattr(self, kind)()

    def time(self):
        """A binlog counts whole seconds, so many changes share one."""
        return self.clock // 200 * 1000

    def values(self, names):
        return {name: None if self.random.random() < 0.1 else VALUES[self.types[name]](self.random) for name in names}

    def emit(self, kind, row, old=None):
        self.queues[row["id"] % PARTITIONS].append(canal(kind, self.types, row, old, time=self.time()))

    def insert(self):
        key = self.clock * PARTITIONS + self.random.randrange(PARTITIONS)
        row = self.rows[key] = {"id": key} | self.values(list(self.types)[1:])
        self.cursor.execute("INSERT INTO original VALUES %s", [list(row.values())])
        self.emit("INSERT", row)

    def update(self, new_key=False):
        key = self.random.choice(list(self.rows))
        new = self.values(self.random.sample(list(self.types)[1:], 2))
        if new_key:
            new["id"] = self.clock * PARTITIONS + key % PARTITIONS
        assignments = ", ".join(f"{name} = %s" for name in new)
        self.cursor.execute(f"UPDATE original SET {assignments} WHERE id = {key}", list(new.values()))
        old = self.rows.pop(key)
        self.rows[new.get("id", key)] = old | new
        self.emit("UPDATE", old | new, {name: old[name] for name in new})

    def move(self):
        self.update(new_key=True)

    def delete(self):
        key = self.random.choice(list(self.rows))
        self.cursor.execute(f"DELETE FROM original WHERE id = {key}")
        self.emit("DELETE", self.rows.pop(key))

    def alter(self, clause):
        self.cursor.execute(f"ALTER TABLE original {clause}")
        self.queues[0].append(canal_ddl(f"ALTER TABLE orders {clause}", time=self.time()))

    def add(self):
        name = f"c{self.clock}"
        self.types[name] = self.random.choice(list(VALUES))
        self.rows = {key: row | {name: None} for key, row in self.rows.items()}
        self.alter(f"ADD COLUMN {name} {self.types[name]}")

    def rename(self):
        old, new = self.random.choice(list(self.types)[1:]), f"c{self.clock}"

        def renamed(row):
            return {new if name == old else name: value for name, value in row.items()}

        self.types, self.rows = renamed(self.types), {key: renamed(row) for key, row in self.rows.items()}
        self.alter(self.random.choice([f"RENAME COLUMN {old} TO {new}", f"CHANGE `{old}` `{new}` {self.types[new]}"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_two_copies_that_are_killed_along_the_way_leave_the_table_equal_to_its_source(enrichd, kafka, oceanbase, seed):
    random = Random(seed)
    with oceanbase.connect() as connection:
        source = Source(connection.cursor(), random)
        for _ in range(CHANGES):
            source.change()
    assert min(source.counts.values()) >= 5, source.counts

    job = PipelineJob(enrichd, kafka, oceanbase, PARTITIONS, source={"properties.session.timeout.ms": 4000})
    copies = [job.start(), job.start()]
    copies[0].wait_until(lambda: sum(map(bool, kafka.members(job.group))) == 2, "both copies to have partitions")
    # Each partition has its own pace, so rows come both before and long after the DDL that they straddle.
    ends = [sorted(random.sample(range(len(queue)), WAVES - 1)) + [len(queue)] for queue in source.queues]
    for wave in range(WAVES):
        for partition, (queue, cuts) in enumerate(zip(source.queues, ends, strict=True)):
            job.produce(*queue[cuts[wave - 1] if wave else 0 : cuts[wave]], partition=partition)
        # Partition 0 has the DDL, so nothing holds it back. The copy dies with part of the wave in hand.
        reached = ends[0][wave - 1] if wave else 0
        copies[0].wait_until(lambda: job.committed().get(0, 0) >= reached, "the wave before")  # noqa: B023
        if wave % 2:
            victim = wave // 2 % 2
            assert copies[victim].running, copies[victim].stderr
            copies[victim].kill()
            copies[victim] = job.start()
    copies[0].wait_until(lambda: job.is_done() or not copies[1].running, "every offset to be committed")
    for copy in copies:
        copy.stop()

    expected = oceanbase.rows("original")
    assert len(expected) > 1000
    assert oceanbase.rows("orders") == expected
    assert "ran ALTER" not in job.replay().stderr
    assert oceanbase.rows("orders") == expected
    print(source.counts, len(expected), "rows")
