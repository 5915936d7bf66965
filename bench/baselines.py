"""The plainest programs that do a part of the job, to compare with."""

import itertools
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from pymysql.converters import escape_item

from bench import store
from bench.sinks import KeyedTable
from support.db2 import ibm_db
from support.relay import Relay

# As many connections as enrichd's sink has by default.
STATEMENT_ROWS, TRANSACTION_STATEMENTS, CONNECTIONS = 250, 16, 4


def one_query_per_key(table: str, keys: Iterator[int], delay: float, count: int) -> float:
    """Keys a second for a prepared query through IBM's driver, with no commit between two."""
    with closing(Relay(store.db2().port, delay)) as relay:
        connection = store.db2().connect(relay.port)
        ibm_db.autocommit(connection, ibm_db.SQL_AUTOCOMMIT_OFF)
        query = ibm_db.prepare(connection, f"SELECT * FROM {table} WHERE ID = ? FOR READ ONLY")
        start = time.monotonic()
        for key in itertools.islice(keys, count):
            ibm_db.execute(query, (key,))
            if ibm_db.fetch_tuple(query)[0] != key:
                raise RuntimeError(f"{table} gave another row for {key}")
        seconds = time.monotonic() - start
        ibm_db.rollback(connection)
        ibm_db.close(connection)
    return count / seconds


def upserts(rows: list[object], count: int, table: type[KeyedTable] = KeyedTable) -> list[bytes]:
    """Statements of one shape that write `count` rows like these, each under a key of its own."""
    names = [column.split()[0] for column in re.split(r",\s", table.columns)]
    key = names.index(table.key)
    literals = [[escape_item(value, "utf8mb4") for value in row] for row in rows if isinstance(row, tuple)]
    parts = itertools.cycle((",".join([*row[:key], ""]), ",".join(row[key + 1 :])) for row in literals)
    values = (f"({before}{serial},{after})" for serial, (before, after) in zip(range(count), parts, strict=False))
    updates = ",".join(f"{name}=VALUES({name})" for name in names if name != table.key)
    statements = []
    while chunk := ",".join(itertools.islice(values, STATEMENT_ROWS)):
        statement = f"INSERT INTO sink VALUES {chunk} ON DUPLICATE KEY UPDATE {updates}"
        statements.append(statement.encode(errors="surrogateescape"))
    return statements


def bare_load(statements: list[bytes], table: type[KeyedTable] = KeyedTable) -> float:
    """Rows a second for ready-made statements: as fast as the server takes them."""
    with closing(table()) as sink:

        def send(share: list[bytes]) -> None:
            with sink.database.connect() as connection:
                connection.autocommit(False)
                for number, statement in enumerate(share, 1):
                    connection.query(statement)
                    if number % TRANSACTION_STATEMENTS == 0:
                        connection.commit()
                connection.commit()

        start = time.monotonic()
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            list(threads.map(send, [statements[first::CONNECTIONS] for first in range(CONNECTIONS)]))
        seconds = time.monotonic() - start
        return sink.stored() / seconds
