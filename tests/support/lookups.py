"""A small job around one lookup table, `side`."""

import re
import sysconfig
import urllib.error
import urllib.request
from contextlib import closing

from support.kafka_relay import KafkaRelay
from support.services import sql_options

MODES = ["NONE", "LRU", "ALL"]
SQLITE_DRIVER = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/odbc/libsqlite3odbc.so"
NO_BROKER = "'topic' = 'unused', 'properties.bootstrap.servers' = '127.0.0.1:9'"


def job(options, keys, columns=None, event_keys=None, source=NO_BROKER, hint="", constraint=""):
    """Prints each event's offset as `n`, and the `columns` of its matches. Both dictionaries map names to types."""
    columns = columns or {"V": "INT"}

    def declared(fields):
        return ", ".join(f"`{name}` {kind}" for name, kind in fields.items())

    return f"""
        CREATE TABLE events ({declared(event_keys or keys)}, n BIGINT METADATA FROM 'offset', p AS PROCTIME())
            WITH ('connector' = 'kafka', {source}, 'format' = 'json');
        CREATE TABLE side ({declared(keys | columns)}{constraint}) WITH ({options});
        CREATE TABLE printed (n BIGINT, {declared(columns)}) WITH ('connector' = 'print');
        INSERT INTO printed SELECT {hint} e.n, {", ".join(f"s.`{name}`" for name in columns)}
        FROM events AS e LEFT JOIN side FOR SYSTEM_TIME AS OF e.p AS s
        ON {" AND ".join(f"e.`{name}` = s.`{name}`" for name in keys)};
    """


def settings(options):
    """Arguments that set options of `side`."""
    return [word for key, value in options.items() for word in ("--set", f"table.side.{key}={value}")]


def joined(enrichd, script, events, mode, *arguments):
    """For each event the sorted values of V: none for a miss, and None in their place for a bad record."""
    rows = enrichd.try_job(script, events, *settings({"lookup.cache-type": mode}), *arguments).rows
    assert [row["n"] for row in rows] == sorted(row["n"] for row in rows), "rows keep the order of their records"
    values = {}
    for row in rows:
        values.setdefault(row["n"], []).append(row["V"])
    return [values.get(n) and ([] if values[n] == [None] else sorted(values[n])) for n in range(len(events))]


class Stream:
    """A daemon that joins K to V. `more` is put before the script."""

    def __init__(self, enrichd, kafka, table, options, hint="", key="INT", value="INT", env=None, more="", **declared):
        self.kafka, self.topic, self.group, self.sent = kafka, kafka.topic(), kafka.group(), 0
        source = kafka.options(self.topic, self.group)
        script = enrichd.job(more + job(table, {"K": key}, {"V": value}, source=source, hint=hint, **declared))
        arguments = ["run", script, "--format", "json", "--set", "http.listen=127.0.0.1:0", *settings(options)]
        self._start = lambda: enrichd.start(*arguments, env=env)
        self.start()

    def start(self):
        self.daemon = self._start()
        self.address = self.daemon.wait_until(lambda: re.search(r"http://\S+/", self.daemon.stderr))[0]

    def send(self, *keys):
        self.kafka.produce(self.topic, [{"K": key} for key in keys])
        self.sent += len(keys)

    def values(self):
        """Waits for a row for every key that was sent."""
        return [row["V"] for row in self.daemon.wait_for_rows(self.sent)]

    def ask(self, key):
        self.send(key)
        return self.values()[-1]

    def page(self, path):
        try:
            return urllib.request.urlopen(self.address + path, timeout=60).read().decode()
        except urllib.error.HTTPError as error:
            return error.read().decode()

    def metric(self, name):
        found = re.search(rf'^enrichd_{name}{{table="side"}} (\S+)', self.page("metrics"), re.MULTILINE)
        return float(found[1]) if found else 0

    def wait_until(self, condition):
        return self.daemon.wait_until(condition)

    def wait_for_stall(self):
        self.wait_until(lambda: "lookup side" in self.page("readyz"))

    def wait_for(self, *keys, values):
        """Asks until the keys give these values."""

        def answers():
            self.send(*keys)
            return self.values()[-len(keys) :] == values

        self.daemon.wait_until(answers, f"{keys} to give {values}")


class ChangeTopic:
    """Debezium's events for a table of K and V. Jobs reach it through `wire`, and their other topics go around that."""

    def __init__(self, kafka, undo):
        self.kafka, self.name = kafka, kafka.topic(partitions=2)
        self.wire = undo.enter_context(closing(KafkaRelay(kafka)))

    def options(self, **more):
        options = {"connector": "kafka", "topic": self.name, "properties.bootstrap.servers": self.wire.bootstrap}
        return sql_options(options | (more or {"format": "debezium-json"}))

    def declaration(self, key="INT"):
        return f"CREATE TABLE changes (K {key}, V INT) WITH ({self.options()});"

    def tell(self, before, after, partition=0):
        """Each row is (K, V) or None."""
        before, after = (row and dict(zip("KV", row, strict=True)) for row in (before, after))
        operation = "u" if before and after else "c" if after else "d"
        self.kafka.produce(self.name, [{"before": before, "after": after, "op": operation}], partition)

    def go_away(self):
        self.wire.refusing = True
        self.wire.cut()

    def come_back(self):
        self.wire.refusing = False
