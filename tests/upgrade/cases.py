"""The jobs that are recorded, each as its file's name, its text and its records."""

from support.changes import canal_ddl, canal_insert, captured

COLUMNS = """id STRING, quantity INT, price DECIMAL(10, 2), weight DOUBLE, paid BOOLEAN, note VARCHAR(8), `day` DATE,
    `at` TIMESTAMP(3), instant TIMESTAMP_LTZ(3), body BYTES, tags ARRAY<STRING>"""
LOGIN = "'connector' = 'oceanbase', 'url' = '${URL}', 'username' = '${OCEANBASE_USER}', 'password' = '${OCEANBASE_PASSWORD}'"
SCRIPT = f"""\
CREATE TABLE source ({COLUMNS}) WITH (
    'connector' = 'kafka', 'format' = 'json', 'topic' = '${{TOPIC}}',
    'properties.bootstrap.servers' = '${{KAFKA_BOOTSTRAP}}', 'properties.group.id' = '${{GROUP}}');
CREATE TABLE orders ({COLUMNS}, PRIMARY KEY (id) NOT ENFORCED) WITH (
    {LOGIN},
    'table-name' = 'orders');
CREATE TABLE journal (id STRING, quantity INT) WITH (
    {LOGIN},
    'table-name' = 'journal');
INSERT INTO orders SELECT * FROM source;
INSERT INTO journal SELECT id, quantity FROM source;
"""
ORDER = {
    "id": "a",
    "quantity": 1,
    "price": "12.50",
    "weight": 0.1,
    "paid": True,
    "note": "订单 o'k",
    "day": "2020-07-30",
    "at": "2020-07-30 10:08:22.123",
    "instant": "2020-07-30 10:08:22.123Z",
    "body": "AP8Q",
    "tags": ["x", "y"],
}
ORDERS = [
    (0, None, ORDER),
    (1, None, {"id": "A", "quantity": 2}),
    (0, "a key", {"id": "bad", "quantity": "three"}),
    (0, None, ORDER | {"quantity": 4}),
]

PIPELINE = """\
source:
  type: kafka
  topic: ${TOPIC}
  properties.bootstrap.servers: ${KAFKA_BOOTSTRAP}
  properties.group.id: ${GROUP}
  format: %s-json
sink:
  type: oceanbase
  url: ${URL}
  username: ${OCEANBASE_USER}
  password: ${OCEANBASE_PASSWORD}
  schema-name: ${DATABASE}
"""
# Column a is renamed twice, its first name is used again, and another column is dropped.
RENAMES = [
    canal_insert({"id": 1, "a": "first", "spare": "kept"}, time=10),
    canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b", time=20),
    canal_insert({"id": 2, "b": "second", "spare": "kept"}, time=30),
    canal_ddl("ALTER TABLE orders CHANGE b c VARCHAR(20)", time=40),
    canal_ddl("ALTER TABLE orders DROP spare", time=50),
    canal_ddl("ALTER TABLE orders ADD a VARCHAR(20)", time=60),
    canal_insert({"id": 3, "c": "third", "a": "fresh"}, time=70),
]

CASES = {
    "script": ("job.sql", SCRIPT, ORDERS),
    "renames": ("job.yaml", PIPELINE % "canal", [(0, None, event) for event in RENAMES]),
    "canal": ("job.yaml", PIPELINE % "canal", [(0, *pair) for pair in captured("canal")]),
    "debezium": ("job.yaml", PIPELINE % "debezium", [(0, *pair) for pair in captured("debezium", "kinds")]),
}
