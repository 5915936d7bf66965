import pymysql

from support.services import fresh_name, variables

SERVERS = ["mysql84", "mysql80", "mariadb"]


class MySql:
    """A database that lasts for the test, on a server that writes a binlog. Each call connects anew, in UTC.

    `user` may only read and replicate, as a source's login. The methods here log in as an administrator.
    """

    def __init__(self, service):
        self.service = service
        self.port = int(variables()[f"{service.upper()}_PORT"])
        self.user, self.password = variables()["MYSQL_USER"], variables()["MYSQL_PASSWORD"]
        self.database, name = None, fresh_name("db")
        self.sql(f"CREATE DATABASE {name}")
        self.database = name

    def connect(self):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=variables()["MYSQL_ADMIN"],
            password=self.password,
            database=self.database,
            autocommit=True,
            init_command="SET time_zone = '+00:00'",
        )

    def sql(self, *statements):
        """Runs the statements in one session, and returns the last one's rows as a list of tuples."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def close(self):
        self.sql(f"DROP DATABASE IF EXISTS {self.database}")
