"""A pipeline from a test's MySQL database into its OceanBase one, and a comparison that shares no code with enrichd."""

import json
import re
import struct
from collections import Counter
from decimal import Decimal

import pymysql


class MySqlJob:
    """An option of None is left out."""

    def __init__(self, enrichd, mysql, oceanbase=None, source=None, sink=None, **blocks):
        self.enrichd, self.mysql, self.oceanbase = enrichd, mysql, oceanbase
        source = {
            "type": "mysql",
            "hostname": "127.0.0.1",
            "port": mysql.port,
            "username": mysql.user,
            "password": mysql.password,
            "tables": rf"{mysql.database}.\.*",
        } | (source or {})
        sink = (self._database_sink() if oceanbase else {"type": "print"}) | (sink or {})
        blocks = {"source": source, "sink": sink, **blocks}
        self.path = enrichd.job(json.dumps(blocks, indent=2), ".yaml")

    def _database_sink(self):
        return {
            "type": "oceanbase",
            "url": self.oceanbase.url,
            "username": self.oceanbase.user,
            "password": self.oceanbase.password,
            "schema-name": self.oceanbase.database,
            "buffer-flush.interval": "50ms",
        }

    def start(self, *arguments):
        return self.enrichd.start("run", self.path, "--format", "json", *arguments)

    def drain(self, *arguments, **options):
        return self.enrichd.drain(self.path, *arguments, **options)

    def offsets(self, *arguments, **options):
        return self.enrichd.run("offsets", self.path, *arguments, **options)

    def check(self, *arguments, **options):
        return self.enrichd.run("check", self.path, "--connect", *arguments, **options)

    def tables(self):
        return [name for (name,) in self.mysql.sql("SHOW TABLES") if not name.startswith("_")]

    def both_sides(self, table):
        """The source's columns of every row, in the source and in the sink."""
        columns = [(name, kind) for name, kind, *_ in self.mysql.sql(f"SHOW COLUMNS FROM `{table}`")]
        return contents(self.mysql, table, columns), contents(self.oceanbase, table, columns)

    def is_copied(self):
        try:
            return all(source == sink for source, sink in map(self.both_sides, self.tables()))
        except pymysql.MySQLError:
            return False

    def assert_copied(self, *tables):
        for table in tables or self.tables():
            source, sink = self.both_sides(table)
            missing, extra = (
                sorted((Counter(a) - Counter(b)).elements(), key=repr) for a, b in [(source, sink), (sink, source)]
            )
            cells = [
                f"column {column}: {wanted!r:.80} became {found!r:.80}"
                for rows in zip(missing[:6], extra, strict=False)
                for column, (wanted, found) in enumerate(zip(*rows, strict=True))
                if wanted != found
            ]
            assert source == sink, (
                f"{table}: {len(missing)} rows are missing, {len(extra)} are extra: {cells or repr(missing + extra)[:300]}"
            )


def contents(server, table, columns):
    """The rows, sorted, with each value in a form that is the same on every server."""
    readers = [reader(f"`{name}`", kind) for name, kind in columns]
    with server.connect() as connection, connection.cursor() as cursor:
        connection.decoders = {}
        cursor.execute("SET time_zone = @@global.time_zone")
        cursor.execute(f"SELECT {', '.join(selected for selected, _ in readers)} FROM `{table}`")
        rows = cursor.fetchall()
    normal = lambda row: tuple(value and read(value) for value, (_, read) in zip(row, readers, strict=True))  # noqa: E731
    return sorted(map(normal, rows), key=repr)


def reader(column, kind):
    """What to select for a column of this type, and what to make of its text."""
    match re.match(r"[a-z]+", kind)[0]:
        case "float":
            return f"{column} + 0e0", lambda text: struct.pack("f", float(text))
        case "timestamp":
            return f"UNIX_TIMESTAMP({column})", Decimal
        case "double":
            return column, float
        case "bit" | "year":
            return f"{column} + 0", int
        case "tinyint" | "smallint" | "mediumint" | "int" | "bigint":
            return column, int
        case "decimal":
            return column, lambda text: re.sub(r"^0+(?=\d)", "", text)
        case "json":
            return column, lambda text: json.dumps(json.loads(text), sort_keys=True)
        case _:
            return column, lambda value: value
