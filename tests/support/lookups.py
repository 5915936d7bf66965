"""A small job around one lookup table, `side`."""

import re
import sysconfig
import urllib.error
import urllib.request

MODES = ["NONE", "LRU", "ALL"]
SQLITE_DRIVER = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/odbc/libsqlite3odbc.so"
NO_BROKER = "'topic' = 'unused', 'properties.bootstrap.servers' = '127.0.0.1:9'"


def job(options, keys, columns=None, event_keys=None, source=NO_BROKER, hint=""):
    """Prints each event's offset as `n`, and the `columns` of its matches. Both dictionaries map names to types."""
    columns = columns or {"V": "INT"}

    def declared(fields):
        return ", ".join(f"`{name}` {kind}" for name, kind in fields.items())

    return f"""
        CREATE TABLE events ({declared(event_keys or keys)}, n BIGINT METADATA FROM 'offset', p AS PROCTIME())
            WITH ('connector' = 'kafka', {source}, 'format' = 'json');
        CREATE TABLE side ({declared(keys | columns)}) WITH ({options});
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
    """A daemon that joins K to V."""

    def __init__(self, enrichd, kafka, table, options, hint="", key="INT", value="INT", env=None):
        self.kafka, self.topic, self.group, self.sent = kafka, kafka.topic(), kafka.group(), 0
        source = kafka.options(self.topic, self.group)
        script = enrichd.job(job(table, {"K": key}, {"V": value}, source=source, hint=hint))
        self.daemon = enrichd.start(
            "run", script, "--format", "json", "--set", "http.listen=127.0.0.1:0", *settings(options), env=env
        )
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
