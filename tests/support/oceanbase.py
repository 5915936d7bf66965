import re

import pymysql

from support.services import fresh_name, sql_options, variables


class OceanBase:
    """A database that lasts for the test. Each call connects anew, in UTC, so it outlives a fault."""

    time_zone = "'+00:00'"

    def __init__(self, name=None):
        self.user, self.password = variables()["OCEANBASE_USER"], variables()["OCEANBASE_PASSWORD"]
        self.port = int(re.search(r":(\d+)/", variables()["OCEANBASE_URL"])[1])
        self.database, name = None, name or fresh_name("db")
        self.sql(f"DROP DATABASE IF EXISTS {name}")
        self.sql(f"CREATE DATABASE {name}")
        self.database = name
        self.url = self.url_at(self.port)

    def url_at(self, port):
        return f"jdbc:mysql://127.0.0.1:{port}/{self.database}"

    def options(self, table, port=None):
        """The connection options of a table, for its WITH clause. `port` is that of a relay."""
        url = self.url_at(port or self.port)
        return sql_options({"url": url, "table-name": table, "username": self.user, "password": self.password})

    def connect(self):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.database,
            autocommit=True,
            init_command=f"SET time_zone = {self.time_zone}, ob_query_timeout = 60000000",
        )

    def sql(self, statement, arguments=None):
        """Runs one statement and returns its rows as a list of tuples."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statement, arguments)
            return list(cursor.fetchall())

    def rows(self, table, order_by="1"):
        """The table's rows as dictionaries."""
        with self.connect() as connection, connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute(f"SELECT * FROM {table} ORDER BY {order_by}")
            return list(cursor.fetchall())

    def count(self, table):
        """0 while the table does not exist."""
        try:
            return self.sql(f"SELECT COUNT(*) FROM {table}")[0][0]
        except pymysql.ProgrammingError as error:
            if error.args[0] != pymysql.constants.ER.NO_SUCH_TABLE:
                raise
            return 0

    def close(self):
        self.sql(f"DROP DATABASE IF EXISTS {self.database}")
