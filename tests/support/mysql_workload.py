"""Random writes and DDL over all of MySQL's types, which go on through the server's restarts."""

import itertools
import random
import threading

import pymysql

from support.mysql_values import LENIENT, VALUES

# A column's name ends in its index here, so the server always knows what the workload needs to.
TYPES = [(kind, [value for value in values if "0000)" not in str(value)]) for kind, values in VALUES.items()]
TYPES = [(kind, values) for kind, values in TYPES if values]
INDEX = {kind: index for index, (kind, _) in enumerate(TYPES)}
WIDER = {
    INDEX[old]: INDEX[new] for old, new in [("TINYINT", "INT"), ("SMALLINT", "BIGINT"), ("VARCHAR(10)", "VARCHAR(300)")]
}
KEYS = ["id", "id, part", "part, id"]
GONE_OR_TAKEN = {1062, 1053, 1317, 1927, 2003, 2006, 2013}


class Workload:
    """Tables t0, t1, … have keys. The table `log` has none, and only gets inserts.

    OceanBase needs far longer for DDL than the source does, so the caller paces that with `changes_allowed`.
    """

    def __init__(self, mysql, seed, rows):
        self.mysql, self.rows = mysql, rows
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.writes = self.changes = 0
        self.changes_allowed = 0
        self.error = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        kinds = self.random.sample(range(len(TYPES)), len(TYPES))
        with mysql.connect() as connection, connection.cursor() as cursor:
            cursor.execute(LENIENT)
            for number, key in enumerate(KEYS):
                self._fill(cursor, self._create(cursor, f"t{next(self.numbers)}", kinds[number :: len(KEYS)], key))
            self._fill(cursor, self._create(cursor, "log", kinds[:3], None))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        if self.error:
            raise self.error

    def _column(self, kind):
        return f"c{next(self.numbers)}_{kind} {TYPES[kind][0]} NULL"

    def _create(self, cursor, table, kinds, key):
        entries = ["id INT NOT NULL", "part VARCHAR(3) NOT NULL", *map(self._column, kinds)]
        cursor.execute(f"CREATE TABLE {table} ({', '.join(entries + [f'PRIMARY KEY ({key})'] * bool(key))})")
        return table

    def _fill(self, cursor, table):
        for start in range(0, self.rows, 200):
            self._insert(cursor, table, range(2 * start, 2 * min(start + 200, self.rows), 2))

    def _columns(self, cursor, table):
        cursor.execute(f"SHOW COLUMNS FROM {table}")
        return {name: int(name.split("_")[1]) for name, *_ in cursor.fetchall() if "_" in name}

    def _value(self, kind):
        return str(self.random.choice([*TYPES[kind][1], "NULL"]))

    def _part(self):
        return self.random.choice(["'a'", "'B'", "'é'", "''"])

    def _insert(self, cursor, table, ids):
        columns = self._columns(cursor, table)
        rows = (", ".join([str(key), self._part(), *map(self._value, columns.values())]) for key in ids)
        cursor.execute(f"REPLACE INTO {table} ({', '.join(['id', 'part', *columns])}) VALUES ({'), ('.join(rows)})")

    def _run(self):
        while not self._stop.wait(0.1):
            try:
                with self.mysql.connect() as connection, connection.cursor() as cursor:
                    cursor.execute(LENIENT)
                    while not self._stop.wait(0.03):
                        cursor.execute("SHOW TABLES LIKE 't%'")
                        tables = [name for (name,) in cursor.fetchall()]
                        is_due = self.random.random() < 0.1 and self.changes < self.changes_allowed
                        (self._change if is_due else self._transact)(cursor, tables)
            except pymysql.MySQLError as error:
                if error.args[0] not in GONE_OR_TAKEN:
                    self.error = error
                    return

    def _transact(self, cursor, tables):
        cursor.execute("BEGIN")
        for _ in range(self.random.randint(1, 4)):
            table, key = self.random.choice(tables), self.random.randrange(2 * self.rows)
            some = f"id BETWEEN {key} AND {key + self.random.choice([1, 1, 40])}"
            match self.random.randrange(6):
                case 0:
                    cursor.execute(f"DELETE FROM {table} WHERE {some}")
                case 1:
                    moved = f"id = {self.random.randrange(2 * self.rows)}, part = {self._part()}"
                    cursor.execute(f"UPDATE IGNORE {table} SET {moved} WHERE id = {key - key % 2}")
                case 2 | 3 if columns := self._columns(cursor, table):
                    name, kind = self.random.choice(list(columns.items()))
                    cursor.execute(f"UPDATE {table} SET {name} = {self._value(kind)} WHERE {some}")
                case _:
                    self._insert(
                        cursor, self.random.choice([table, "log"]), range(key, key + self.random.choice([1, 30]))
                    )
        cursor.execute("ROLLBACK" if self.random.random() < 0.1 else "COMMIT")
        self.writes += 1

    def _change(self, cursor, tables):
        table, kind = self.random.choice(tables), self.random.randrange(len(TYPES))
        columns = self._columns(cursor, table)
        name, own = self.random.choice(list(columns.items()))
        place = self.random.choice(["", "FIRST", "AFTER id"])
        narrow = [(column, WIDER[old]) for column, old in columns.items() if old in WIDER]
        match self.random.randrange(12):
            case 0 if len(columns) > 1:
                cursor.execute(f"ALTER TABLE {table} DROP {name}")
            case 1:
                cursor.execute(f"ALTER TABLE {table} RENAME COLUMN {name} TO c{next(self.numbers)}_{own}")
            case 2:
                cursor.execute(f"ALTER TABLE {table} MODIFY {name} {TYPES[own][0]} NULL {place}")
            case 3 if narrow:
                cursor.execute(f"ALTER TABLE {table} CHANGE {narrow[0][0]} {self._column(narrow[0][1])}")
            case 4:
                cursor.execute(f"ALTER TABLE {table} ADD {self._column(INDEX['INT'])} DEFAULT 7 {place}")
            case 5:
                cursor.execute(f"ALTER TABLE {table} ADD {self._column(INDEX['DATETIME(6)'])} DEFAULT NOW(6)")
            case 6 if len(tables) < 6:
                self._create(cursor, f"t{next(self.numbers)}", [kind, own], self.random.choice(KEYS))
            case 7:
                cursor.execute(f"RENAME TABLE {table} TO t{next(self.numbers)}")
            case 8:
                cursor.execute("FLUSH BINARY LOGS")
            case 9:
                shadow = f"_{table}_gho"
                cursor.execute(f"DROP TABLE IF EXISTS {shadow}, _{table}_del")
                cursor.execute(f"CREATE TABLE {shadow} LIKE {table}")
                cursor.execute(f"ALTER TABLE {shadow} ADD {self._column(kind)} {place}")
                listed = ", ".join(["id", "part", *columns])
                cursor.execute(f"INSERT INTO {shadow} ({listed}) SELECT {listed} FROM {table}")
                cursor.execute(f"RENAME TABLE {table} TO _{table}_del, {shadow} TO {table}")
            case _:
                cursor.execute(f"ALTER TABLE {table} ADD {self._column(kind)} {place}")
        self.changes += 1
