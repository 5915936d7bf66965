"""Seeded records and lookup rows. Each is put together from pools of ready-made parts, which keeps millions cheap."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

Records = Callable[[], Iterator[str]]

POOL = 20_011
WORDS = "amber birch cedar delta ember fjord grove harbour iris juniper 王芳 李伟 张敏 刘洋 陈静 müller o'neil".split()
CITIES = "Hangzhou 北京 上海 Lisbon Nairobi Québec Osaka Lima".split()


@dataclass(frozen=True)
class Table:
    """A lookup table. `values` gives the CSV text that follows a row's key, which is its first column."""

    name: str
    rows: int
    columns: str
    values: Callable[[Random], str]
    key_format: str = "%d"

    def lines(self) -> Iterator[str]:
        for key, values in zip(range(self.rows), pool(self.values), strict=False):
            yield f"{self.key_format % key},{values}\n"


def pool(make: Callable[[Random], str]) -> Iterator[str]:
    """Repeats POOL different parts without end."""
    random = Random(1)
    return itertools.cycle(make(random) for _ in range(POOL))


def name(random: Random) -> str:
    return " ".join(random.choices(WORDS, k=random.randint(1, 3)))


def moment(random: Random) -> datetime:
    return datetime(2019, 1, 1) + timedelta(microseconds=random.randrange(6 * 365 * 86_400_000_000))


def timestamp(random: Random, digits: int) -> str:
    text = f"{moment(random).isoformat(' ', 'microseconds')}{random.randrange(1000):03}"
    return text[: 20 + digits].rstrip(".")


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


# --- The reference job

SIDE_COLUMNS = """ID INT NOT NULL, NAME VARCHAR(100), MONEY DECIMAL(10), DATEONE TIMESTAMP, AGE BIGINT,
    DATETHREE TIMESTAMP, DATESIX TIMESTAMP, PHONE BIGINT, WECHAT VARCHAR(40), INCOME DECIMAL(10), BIRTHDAY TIMESTAMP,
    DTDATE DATE, DTTIME TIME, TODAY DATE, TIMECURRENT TIME, ABOOLEAN SMALLINT, ADOUBLE DOUBLE, AFLOAT DECIMAL(10),
    ACHAR CHAR(1), ABINARY VARCHAR(16) FOR BIT DATA, ATINYINT SMALLINT"""


def side_values(random: Random) -> str:
    number = random.randrange
    values = [
        *(name(random), number(10**6), timestamp(random, 0), number(90), timestamp(random, 3), timestamp(random, 6)),
        *(13 * 10**9 + number(10**9), f"wx_{number(16**10):x}" if number(10) else "", number(10**6)),
        *(timestamp(random, 0), *timestamp(random, 0).split(), *timestamp(random, 0).split()),
        *(
            number(2),
            number(10**7) / 100,
            number(10**4),
            random.choice("ABCDEF"),
            random.randbytes(8).hex(),
            number(128),
        ),
    ]
    return ",".join(map(str, values))


def side(rows: int) -> Table:
    return Table(f"SIDE_{rows}", rows, SIDE_COLUMNS, side_values)


def side_row_bytes(line: str) -> int:
    """The size of a row's values as Db2 stores them, with no lengths, NULL flags or row header."""
    integers, decimals, timestamps, dates, times = 4 + 2 * 8 + 2 * 2, 3 * 6, 4 * 10, 2 * 4, 2 * 3
    double, character, binary = 8, 1, 8
    values = line.encode().split(b",")
    return (
        integers + decimals + timestamps + dates + times + double + character + binary + len(values[1]) + len(values[8])
    )


def event_fields(random: Random) -> dict[str, object]:
    day, time = timestamp(random, 0).split()
    return {
        "name": name(random),
        "money": random.randrange(10**6, 10**10) / 10**6,
        "dateone": timestamp(random, 0),
        "age": "%(serial)d",
        "datethree": timestamp(random, 3),
        "datesix": timestamp(random, 6),
        "datenigth": timestamp(random, 9),
        "dtdate": day,
        "dttime": time,
    }


def event_template(random: Random) -> str:
    return '{"id":%(key)d,' + compact(event_fields(random))[1:]


def events(keys: Callable[[], Iterator[int]], template: Callable[[Random], str] = event_template) -> Records:
    """Events of about 250 bytes. `age` is a serial number, so that no two are alike and a sink can use it as its key."""
    return lambda: (
        text % {"key": key, "serial": serial}
        for serial, key, text in zip(itertools.count(), keys(), pool(template), strict=False)
    )


def uniform(rows: int) -> Callable[[], Iterator[int]]:
    """Keys of which one in ten has no row."""

    def keys() -> Iterator[int]:
        random = Random(2)
        while True:
            yield from random.choices(range(rows * 10 // 9), k=10_000)

    return keys


def scattered(rank: int, rows: int) -> int:
    return rank * 982_451_653 % rows


def distinct(rows: int) -> Callable[[], Iterator[int]]:
    return lambda: (scattered(rank, rows) for rank in itertools.count())


def zipf(rows: int) -> Callable[[], Iterator[int]]:
    """The nth most common key comes with a weight of 1/n."""

    def keys() -> Iterator[int]:
        random, weights = Random(3), list(itertools.accumulate(1 / rank for rank in range(1, rows + 1)))
        while True:
            yield from (scattered(rank, rows) for rank in random.choices(range(rows), cum_weights=weights, k=10_000))

    return keys


# --- The heavy job

CUSTOMERS = Table(
    "CUSTOMERS",
    50_000,
    "ID INT NOT NULL, NAME VARCHAR(100), TIER VARCHAR(10), REGION_ID INT, JOINED DATE",
    lambda random: (
        f"{name(random)},{random.choice(['gold', 'silver', ''])},{random.randrange(200)},{moment(random).date()}"
    ),
)
PRODUCTS = Table(
    "PRODUCTS",
    10_000,
    "SKU VARCHAR(20) NOT NULL, TITLE VARCHAR(100), COST DECIMAL(10, 2)",
    lambda random: f"{name(random)},{random.randrange(50_000) / 100}",
    key_format="SKU-%06d",
)
REGIONS = Table(
    "REGIONS",
    200,
    "ID INT NOT NULL, NAME VARCHAR(40), TAX DECIMAL(5, 4)",
    lambda random: f"{random.choice(CITIES)},{random.randrange(100, 2500) / 10_000}",
)


def order_template(random: Random) -> str:
    placed, number, word = moment(random), random.randrange, functools.partial(random.choice, WORDS[:10])
    order = {
        "placed_at": placed.isoformat(" ", "milliseconds"),
        "promised": f"{placed + timedelta(hours=number(4, 200)):%d.%m.%Y %H:%M}",
        "buyer": {
            "id": "KEY",
            "email": f"{word().title()}.{word()}{number(1000)}@{word()}.example",
            "phone": f"+86-13{number(10**9):09}",
            "address": {"city": random.choice(CITIES), "street": f" {number(1, 300)} {name(random)} Road "},
        },
        "item": {"sku": PRODUCTS.key_format % number(10_500), "quantity": number(1, 12), "price": number(90_000) / 100},
        "tags": [word() for _ in range(number(1, 5))],
        "attributes": {"channel": random.choice(["web", "app", "shop"]), "coupon": word(), "device": word()},
        "referrer": f"https://{word()}.example/{random.choice(['search', 'offers'])}?q={word()}&campaign={word()}-{number(99)}",
    }
    return '{"order_id":%(serial)d,' + compact(order)[1:].replace('"KEY"', "%(key)d")


orders = events(uniform(CUSTOMERS.rows), order_template)


# --- Change streams: six inserts to three updates and a delete


def change(random: Random) -> tuple[str, dict[str, object], dict[str, object]]:
    """A kind of change, the row, and the values that an update replaced."""
    row: dict[str, object] = {
        "id": random.randrange(10**9),
        "name": name(random),
        "city": random.choice(CITIES),
        "quantity": random.randrange(100),
        "price": random.randrange(90_000) / 100,
        "updated_at": timestamp(random, 3),
    }
    kind = random.choices(["INSERT", "UPDATE", "DELETE"], [6, 3, 1])[0]
    return kind, row, {"quantity": random.randrange(100, 200), "updated_at": timestamp(random, 3)}


def canal_event(random: Random) -> str:
    kind, row, old = change(random)
    millis = 1_700_000_000_000 + random.randrange(10**9)
    types = ["bigint(20)", "varchar(100)", "varchar(40)", "int(11)", "decimal(10,2)", "datetime(3)"]
    event = {
        "data": [{column: str(value) for column, value in row.items()}],
        "database": "shop",
        "es": millis,
        "id": random.randrange(10**6),
        "isDdl": False,
        "mysqlType": dict(zip(row, types, strict=True)),
        "old": [{column: str(value) for column, value in old.items()}] if kind == "UPDATE" else None,
        "pkNames": ["id"],
        "sql": "",
        "sqlType": dict(zip(row, [-5, 12, 12, 4, 3, 93], strict=True)),
        "table": "orders",
        "ts": millis + 40,
        "type": kind,
    }
    return compact(event)


def debezium_event(random: Random) -> str:
    kind, row, old = change(random)
    millis = 1_700_000_000_000 + random.randrange(10**9)
    op, before, after = {"INSERT": ("c", None, row), "UPDATE": ("u", row | old, row), "DELETE": ("d", row, None)}[kind]
    source = {"version": "3.0.0.Final", "connector": "mysql", "name": "shop", "ts_ms": millis, "snapshot": "false"}
    source |= {"db": "shop", "table": "orders", "server_id": 1, "file": "binlog.000007", "pos": random.randrange(10**9)}
    return compact({"before": before, "after": after, "source": source, "op": op, "ts_ms": millis + 40})
