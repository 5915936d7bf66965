CREATE TABLE source (id STRING, quantity INT, price DECIMAL(10, 2), weight DOUBLE, paid BOOLEAN, note VARCHAR(8), `day` DATE,
    `at` TIMESTAMP(3), instant TIMESTAMP_LTZ(3), body BYTES, tags ARRAY<STRING>) WITH (
    'connector' = 'kafka', 'format' = 'json', 'topic' = '${TOPIC}',
    'properties.bootstrap.servers' = '${KAFKA_BOOTSTRAP}', 'properties.group.id' = '${GROUP}');
CREATE TABLE orders (id STRING, quantity INT, price DECIMAL(10, 2), weight DOUBLE, paid BOOLEAN, note VARCHAR(8), `day` DATE,
    `at` TIMESTAMP(3), instant TIMESTAMP_LTZ(3), body BYTES, tags ARRAY<STRING>, PRIMARY KEY (id) NOT ENFORCED) WITH (
    'connector' = 'oceanbase', 'url' = '${URL}', 'username' = '${OCEANBASE_USER}', 'password' = '${OCEANBASE_PASSWORD}',
    'table-name' = 'orders');
CREATE TABLE journal (id STRING, quantity INT) WITH (
    'connector' = 'oceanbase', 'url' = '${URL}', 'username' = '${OCEANBASE_USER}', 'password' = '${OCEANBASE_PASSWORD}',
    'table-name' = 'journal');
INSERT INTO orders SELECT * FROM source;
INSERT INTO journal SELECT id, quantity FROM source;
