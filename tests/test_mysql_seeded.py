"""Random writes and DDL on each real server, with kills during the snapshot and after it.

MYSQL_SEED chooses the run, and MYSQL_ROUNDS makes it longer.
"""

import os
import random
import time

from support.mysql_job import MySqlJob
from support.mysql_workload import Workload

SEED = int(os.environ.get("MYSQL_SEED", 1))
ROUNDS = int(os.environ.get("MYSQL_ROUNDS", 1))
ROWS = 1200
EPOCH = 10**12


class Run:
    """A daemon that is started again whenever it is killed."""

    def __init__(self, job, faults):
        self.job, self.faults = job, faults
        self.daemon = job.start()

    def kill(self, victim):
        assert self.daemon.running, self.daemon.stderr
        if victim == "daemon":
            self.daemon.kill()
            self.daemon = self.job.start()
        else:
            self.faults.kill(victim)
            self.faults.start(victim)

    def mark(self):
        """The stored offset, and whether the snapshot is unfinished there."""
        sink = self.job.oceanbase
        if not sink.count("_enrichd_marks"):
            return 0, True
        return sink.sql("""SELECT next_offset, log_schemas REGEXP '"(waiting|copying)"' FROM _enrichd_marks""")[0]

    def wait_for_progress(self):
        before = self.mark()[0]
        self.daemon.wait_until(lambda: (now := self.mark()[0]) != before and now % EPOCH, "the position to move")


def test_the_copy_equals_the_source_whatever_is_killed(enrichd, any_mysql, oceanbase, faults):
    seed = f"{SEED} {any_mysql.service}"
    chance = random.Random(seed)
    workload = Workload(any_mysql, seed, ROWS)
    job = MySqlJob(enrichd, any_mysql, oceanbase, source={"scan.incremental.snapshot.chunk.size": 20})
    victims = ["daemon", any_mysql.service]
    # OceanBase is slow to start, so the short run kills it with one of the sources only.
    victims += ["oceanbase"] * (ROUNDS > 1 or any_mysql.service == "mysql84")
    run = Run(job, faults)
    kills_in_snapshot = 0
    with workload:
        for round_number in range(1 + ROUNDS):
            for victim in chance.sample(victims, len(victims)):
                workload.changes_allowed += 2
                run.wait_for_progress()
                time.sleep(chance.random() * min(round_number, 1))
                kills_in_snapshot += run.mark()[1]
                run.kill(victim)
            run.daemon.wait_until(lambda: not run.mark()[1], "the snapshot's end", timeout=300)
        run.wait_for_progress()
    run.daemon.stop()
    job.drain(timeout=300)
    print(f"{workload.writes} transactions, {workload.changes} of DDL, {kills_in_snapshot} kills in a snapshot")
    assert workload.changes and kills_in_snapshot
    job.assert_copied()
