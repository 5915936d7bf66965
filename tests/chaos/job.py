"""The job of a run: its script, its tables and topics, and how what it wrote is read back."""

import contextlib
import json
from decimal import Decimal

import pymysql
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from chaos import checker, records, relays
from support.services import sql_options, variables
from support.waiting import wait_until

SESSION_SECONDS = 4

# The cache's entries expire quickly, so that Db2 is always in use and a replay finds newer prices.
SOURCES = """
CREATE TABLE events (n BIGINT, k INT, code STRING, pt AS PROCTIME()) WITH (
    'connector' = 'kafka', 'format' = 'json', {events}, 'properties.session.timeout.ms' = '{session}s',
    'properties.heartbeat.interval.ms' = '300', 'properties.auto.commit.interval.ms' = '200');
CREATE TABLE products (CODE STRING, NAME STRING, PRICE DECIMAL(9, 3), EDITION INT) WITH (
    'connector' = 'db2-x', {products}, 'lookup.cache-type' = 'lru', 'lookup.cache.ttl' = '1000');
CREATE VIEW enriched AS
    SELECT e.n, e.k, p.NAME, p.PRICE, p.EDITION
    FROM events e LEFT JOIN products FOR SYSTEM_TIME AS OF e.pt p ON e.code = p.CODE
    WHERE MOD(e.n, 101) <> 7;
"""
SINK = """
CREATE TABLE {name} (n BIGINT, k INT, name STRING, price DECIMAL(9, 3), edition INT{key}) WITH ({options});
INSERT INTO {name} SELECT * FROM enriched;
"""
COLUMNS = f"n BIGINT, k INT, name VARCHAR({records.NAME_WIDTH}), price DECIMAL(9, 3), edition INT"


class Job:
    """It writes each row to a topic, to `journal`, which has no key, and to `latest`, which has one.

    Kafka's transactions take dead letters only in a job without an exactly-once table, so such a job has no tables.
    """

    def __init__(self, enrichd, kafka, db2, oceanbase, protocol="classic", exactly_once=False, letter_topic=False):
        self.enrichd, self.kafka, self.db2, self.oceanbase = enrichd, kafka, db2, oceanbase
        self.protocol, self.exactly_once = protocol, exactly_once
        self.source, self.output, self.group = kafka.topic(records.PARTITIONS), kafka.topic(3), kafka.group()
        self.letter_topic = kafka.topic() if letter_topic else None
        self.letter_file = enrichd.folder / "letters.jsonl"
        self._removed_letters = []

        self.edition = 0
        self.products = db2.table(
            f"CODE VARCHAR({records.CODE_WIDTH}) PRIMARY KEY, NAME VARCHAR({records.NAME_WIDTH}), PRICE DECIMAL(9, 3), EDITION INT"
        )
        self.add_products(map(str, range(records.PRODUCTS)))

        self.tables = [] if exactly_once and letter_topic else ["journal", checker.KEYED]
        for table in self.tables:
            oceanbase.sql(f"CREATE TABLE {table} ({COLUMNS}{', PRIMARY KEY (k)' if table == checker.KEYED else ''})")
        self.sightings = {table: [] for table in self.tables}

        commit = relays.END_TRANSACTION if exactly_once else relays.OFFSET_COMMIT
        self.kafka_relay = relays.kafka_relay(int(variables()["KAFKA_DIRECT"].split(":")[1]), commit)
        self.database_relay = relays.database_relay(oceanbase.port)
        self.path = enrichd.job(self._script())

    def close(self):
        self.kafka_relay.close()
        self.database_relay.close()

    @property
    def allowed(self):
        """The kinds of damage that the job's guarantee allows."""
        if not self.exactly_once:
            return checker.REPLAYS
        return frozenset([] if self.letter_topic else ["letters twice"])

    def _topic_options(self, topic, **more):
        options = {"topic": topic, "properties.bootstrap.servers": f"127.0.0.1:{self.kafka_relay.port}"}
        return sql_options(options | {f"properties.group.{name}": value for name, value in more.items()})

    def _sources(self):
        events = self._topic_options(self.source, id=self.group, protocol=self.protocol)
        return SOURCES.format(events=events, session=SESSION_SECONDS, products=self.db2.options(self.products))

    def _table_sink(self, table, more=""):
        is_keyed = table == checker.KEYED
        options = {"connector": "mysql-x", "sink.buffer-flush.interval": 1000 if is_keyed else 700}
        options |= {"sink.all-replace": "true"} if is_keyed else {}
        login = self.oceanbase.options(table, self.database_relay.port)
        key = ", PRIMARY KEY (k) NOT ENFORCED" if is_keyed else ""
        return SINK.format(name=table, key=key, options=f"{sql_options(options)}, {login}{more}")

    def _script(self):
        guarantee = ", 'sink.delivery-guarantee' = 'exactly-once'" if self.exactly_once else ""
        letters = (
            {"dead-letter.topic": self.letter_topic} if self.letter_topic else {"dead-letter.file": self.letter_file}
        )
        topic = f"'connector' = 'kafka', 'format' = 'json', {self._topic_options(self.output)}{guarantee}"
        sinks = [self._table_sink(table, guarantee) for table in self.tables]
        return f"SET {sql_options(letters)};{self._sources()}{''.join(sinks)}{SINK.format(name='topic', key='', options=topic)}"

    def stranger(self, table):
        """A different job in the same group."""
        return self.enrichd.job(self._sources() + self._table_sink(table))

    def add_products(self, codes):
        rows = [(code, *records.details(code, self.edition)) for code in codes]
        self.db2.insert(f"{self.products} (CODE, NAME, PRICE, EDITION)", rows)

    def raise_prices(self):
        self.db2.sql(f"UPDATE {self.products} SET PRICE = PRICE + 0.01, EDITION = EDITION + 1")
        self.edition += 1

    def look(self, first):
        """Notes the tables' rows from record `first` on, which an exactly-once job may never change."""
        for table in self.tables if self.exactly_once else []:
            self.sightings[table] += self.oceanbase.sql(f"SELECT n, edition FROM {table} WHERE n >= {first}")

    def rotate_letters(self, suffix):
        with contextlib.suppress(FileNotFoundError):
            self.letter_file.rename(f"{self.letter_file}.{suffix}")

    def remove_letters(self):
        """The file is read once it has no name, since a letter between a read and a removal would be lost by us."""
        with contextlib.suppress(FileNotFoundError), self.letter_file.open("rb") as file:
            self.letter_file.unlink()
            self._removed_letters += file

    def letters(self):
        """The numbers of the records that were set aside."""
        lines = list(self._messages(self.letter_topic)) if self.letter_topic else list(self._removed_letters)
        for path in self.enrichd.folder.glob(f"{self.letter_file.name}*"):
            lines += path.read_bytes().splitlines()
        for line in lines:
            # A kill may leave half a line. Its record counts as lost unless it has another.
            with contextlib.suppress(json.JSONDecodeError):
                yield json.loads(json.loads(line)["payload"])["n"]

    def sinks(self):
        decode = json.JSONDecoder(parse_float=Decimal).decode
        topic = (tuple(decode(message.decode()).values()) for message in self._messages(self.output))
        return {table: self._rows(table) for table in self.tables} | {"topic": topic}

    def _rows(self, table):
        with self.oceanbase.connect() as connection, connection.cursor(pymysql.cursors.SSCursor) as cursor:
            cursor.execute(f"SELECT n, k, name, price, edition FROM {table}")
            yield from cursor

    def _reader(self, isolation):
        config = {"group.id": "checker", "enable.auto.commit": False, "enable.partition.eof": True}
        config |= {"isolation.level": isolation, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
        return contextlib.closing(Consumer(self.kafka.client_config | config))

    def _messages(self, topic):
        """What a read_committed reader gets, once no transaction is open that would hold it back."""
        partitions = [TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in self.kafka.partitions(topic)]
        with self._reader("read_committed") as reader, self._reader("read_uncommitted") as eager:

            def ends(consumer):
                return [consumer.get_watermark_offsets(partition, 60)[1] for partition in partitions]

            wait_until(lambda: ends(reader) == ends(eager), f"the end of every transaction in {topic}", 120, 1)
            reader.assign(partitions)
            unfinished = len(partitions)
            while unfinished:
                for message in reader.consume(10_000, 0.2):
                    if error := message.error():
                        assert error.code() == KafkaError._PARTITION_EOF, error
                        unfinished -= 1
                    else:
                        yield message.value()
