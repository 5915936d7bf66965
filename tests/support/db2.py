import datetime
import os
import re
from decimal import Decimal

from support.services import fresh_name, sql_options, variables

# Without it, IBM's driver garbles non-ASCII text under LANG=C.
os.environ["DB2CODEPAGE"] = "1208"
import ibm_db  # noqa: E402

STATEMENT_BYTES = 20_000


def literal(value):
    match value:
        case None:
            return "NULL"
        case bool() | int():
            return str(value)
        case Decimal():
            return f"{value:f}"
        case float():
            return f"{value:.17E}"
        case bytes():
            return f"X'{value.hex()}'"
        case str() | datetime.date() | datetime.time():
            return "'" + str(value).replace("'", "''") + "'"
    raise TypeError(f"no SQL literal for {value!r}")


class Db2:
    """Derby, through IBM's driver. Each call connects anew, so it outlives a fault."""

    def __init__(self):
        self.url, self.user, self.password = (variables()[f"DB2_{name}"] for name in ("URL", "USER", "PASSWORD"))
        self.port = int(re.search(r":(\d+)/", self.url)[1])
        self._tables = []

    def url_at(self, port):
        return self.url.replace(f":{self.port}/", f":{port}/")

    def options(self, table, port=None):
        """The connection options of a table, for its WITH clause. `port` is that of a relay."""
        url = self.url_at(port or self.port)
        return sql_options({"url": url, "table-name": table, "username": self.user, "password": self.password})

    def connect(self, port):
        address = f"DATABASE=DT_TEST;HOSTNAME=127.0.0.1;PORT={port};PROTOCOL=TCPIP;AUTHENTICATION=SERVER"
        return ibm_db.connect(f"{address};UID={self.user};PWD={self.password}", "", "")

    def sql(self, *statements):
        """Runs statements of up to 30 KB each, and returns the rows of the last as tuples."""
        connection = self.connect(self.port)
        try:
            rows = []
            for statement in statements:
                cursor = ibm_db.exec_immediate(connection, statement)
                rows = []
                while ibm_db.num_fields(cursor) and (row := ibm_db.fetch_tuple(cursor)):
                    rows.append(row)
            return rows
        finally:
            ibm_db.close(connection)

    def table(self, columns, rows=(), name=None):
        """Creates a table that lasts for the test: db2.table("ID INT PRIMARY KEY, NAME VARCHAR(9)", [(1, "a")])."""
        name = name or fresh_name("T").upper()
        self.sql(f"CREATE TABLE {name} ({columns})")
        self._tables.append(name)
        self.insert(name, rows)
        return name

    def insert(self, table, rows):
        """Each row is a tuple of values, or its SQL as text: "1, CAST(X'00' AS BLOB)"."""
        chunks, size = [], STATEMENT_BYTES
        for row in rows:
            text = "(" + (row if isinstance(row, str) else ", ".join(map(literal, row))) + ")"
            size += len(text.encode())
            if size > STATEMENT_BYTES or len(chunks[-1]) == 100:
                chunks.append([])
                size = len(text.encode())
            chunks[-1].append(text)
        self.sql(*(f"INSERT INTO {table} VALUES {', '.join(chunk)}" for chunk in chunks))

    def close(self):
        if self._tables:
            left = {name for (name,) in self.sql("SELECT TABLENAME FROM SYS.SYSTABLES WHERE TABLETYPE = 'T'")}
            self.sql(*(f"DROP TABLE {name}" for name in self._tables if name.strip('"') in left))
