"""The kinds of fault. Each is a function of a Run, and leaves the services whole and the tables fit."""

import signal
import time

from chaos import records
from chaos.checker import KEYED
from chaos.job import SESSION_SECONDS
from support.services import fresh_name
from support.waiting import wait_until

SERVICES = ("kafka", "db2", "oceanbase")


# --- Copies


def add_copy(run):
    run.add_copy()


def kill_copy(run):
    run.take_copy().kill()
    run.add_copy()


def stop_copy(run):
    run.stopping.append(run.take_copy())
    run.stopping[-1].signal(signal.SIGTERM)
    if not run.copies:
        run.add_copy()


def freeze_copy(run, seconds):
    copy = run.random.choice(run.copies)
    copy.signal(signal.SIGSTOP)
    time.sleep(seconds)
    copy.signal(signal.SIGCONT)


def freeze_copy_briefly(run):
    freeze_copy(run, run.random.uniform(0.5, SESSION_SECONDS))


def freeze_copy_past_its_session(run):
    # Under KIP-848 the session is the broker's, which scripts/services sets.
    session = SESSION_SECONDS if run.job.protocol == "classic" else 10
    freeze_copy(run, session + run.random.uniform(0, 3))


# --- Services and connections


def restart(run, service):
    run.services.kill(service)
    run.services.start(service)


def restart_kafka(run):
    restart(run, "kafka")


def restart_db2(run):
    restart(run, "db2")


def restart_oceanbase(run):
    restart(run, "oceanbase")


def freeze_service(run):
    service = run.random.choice(SERVICES)
    run.services.freeze(service)
    time.sleep(run.random.uniform(1, SESSION_SECONDS + 2))
    run.services.thaw(service)


def cut_connections(run):
    run.job.kafka_relay.cut()
    run.job.database_relay.cut()
    run.services.cut("db2")


def lose_answer(run, relay, **more):
    relay.lose_next_answer(**more)
    run.feed.allow_more()
    wait_until(lambda: relay.has_lost, "a commit", timeout=180)


def lose_kafka_commit(run):
    lose_answer(run, run.job.kafka_relay)


def lose_database_commit(run):
    lose_answer(run, run.job.database_relay)


def kill_all_at_a_commit(run):
    relay = run.random.choice(
        [run.job.kafka_relay, run.job.database_relay] if run.job.tables else [run.job.kafka_relay]
    )
    lose_answer(run, relay, then=lambda: [copy.kill() for copy in run.copies])
    run.start_copies()


# --- Tables


def widen_columns(run):
    """From the next record on, some need the wider key and the wider value, in the lookup table and in the sinks."""
    job, widenings = run.job, len(run.records.widenings) + 1
    for column, width in [("CODE", records.CODE_WIDTH), ("NAME", records.NAME_WIDTH)]:
        widen = f"ALTER TABLE {job.products} ALTER COLUMN {column} SET DATA TYPE VARCHAR({width + widenings})"
        try:
            job.db2.sql(widen)
        except Exception:  # Derby can break the connection of an ALTER that meets the copies' queries.
            job.db2.sql(widen)
    for table in job.tables:
        job.oceanbase.sql(f"ALTER TABLE {table} MODIFY name VARCHAR({records.NAME_WIDTH + widenings})")
    job.add_products([records.wide_code(widenings)])
    run.records.widenings.append(run.feed.allowed)


def add_column_and_index(run):
    job, name = run.job, fresh_name("extra")
    job.db2.sql(f"ALTER TABLE {job.products} ADD COLUMN {name} INT", f"CREATE INDEX {name} ON {job.products} ({name})")
    for table in job.tables:
        job.oceanbase.sql(f"ALTER TABLE {table} ADD COLUMN {name} INT")
    if job.tables:
        job.oceanbase.sql(f"CREATE INDEX {name} ON {KEYED} (price)")
        job.oceanbase.sql(f"DROP INDEX {name} ON {KEYED}")


def harm_table(run, change, undo):
    """Each copy must stop with exit 2 at its next flush, and its partitions then stop the next one."""
    run.job.oceanbase.sql(f"ALTER TABLE {KEYED} {change}")
    run.feed.allow_more()
    for copy in run.copies:
        copy.wait(timeout=180, expect=2)
    run.job.oceanbase.sql(f"ALTER TABLE {KEYED} {undo}")
    run.start_copies()


def add_unique_key(run):
    harm_table(run, "ADD UNIQUE KEY harmful (n)", "DROP KEY harmful")


def narrow_column(run):
    """The stored prices have two digits, so the change itself rounds none."""
    harm_table(run, "MODIFY price DECIMAL(9, 2)", "MODIFY price DECIMAL(9, 3)")


# --- Files and other jobs


def rotate_letters(run):
    run.job.rotate_letters(fresh_name("rotated"))


def remove_letters(run):
    run.job.remove_letters()


def start_stranger(run):
    refused = run.job.enrichd.run("run", run.job.stranger("stranger"), expect=2)
    assert "belongs to a different job" in refused.stderr, refused.stderr
    assert not run.job.oceanbase.sql("SHOW TABLES LIKE 'stranger'"), "the stranger has made its table"


OF_ANY_JOB = [
    *(add_copy, kill_copy, stop_copy, freeze_copy_briefly, freeze_copy_past_its_session),
    *(restart_kafka, restart_db2, freeze_service, cut_connections, lose_kafka_commit, kill_all_at_a_commit),
    *(widen_columns, add_column_and_index, start_stranger),
]
OF_TABLES = [restart_oceanbase, lose_database_commit, add_unique_key, narrow_column]
OF_LETTER_FILES = [rotate_letters, remove_letters]
KINDS = {fault.__name__.replace("_", "-"): fault for fault in OF_ANY_JOB + OF_TABLES + OF_LETTER_FILES}


def kinds_for(job):
    fitting = OF_ANY_JOB + (OF_TABLES if job.tables else []) + ([] if job.letter_topic else OF_LETTER_FILES)
    return [name for name, fault in KINDS.items() if fault in fitting]
