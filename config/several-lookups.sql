-- Orders become priced lines: a filter, an UNNEST, and two lookups, the second keyed by a column of the first.
--
--   enrichd try config/several-lookups.sql --input config/samples/orders.jsonl \
--     --table customers=config/samples/customers.jsonl --table prices=config/samples/prices.jsonl

CREATE TABLE orders (
    order_id    BIGINT,
    customer_id INT,
    status      STRING,
    items       ARRAY<ROW<sku STRING, quantity INT>>,
    proc AS PROCTIME()
) WITH (
    'connector' = 'kafka',
    'topic' = '${TOPIC:-orders}',
    'properties.bootstrap.servers' = '${KAFKA_BOOTSTRAP:-localhost:9092}',
    'properties.group.id' = '${GROUP:-enrichd-order-lines}',
    'format' = 'json'
);

-- A large table that changes: keep the keys in use, each for a minute at most.
CREATE TABLE customers (ID INT, NAME STRING, COUNTRY STRING) WITH (
    'connector' = 'db2-x',
    'url' = '${DB2_URL:-jdbc:db2://localhost:50000/DT_TEST}',
    'table-name' = 'CUSTOMERS',
    'username' = '${DB2_USER:-db2inst1}',
    'password' = '${DB2_PASSWORD:-}',
    'lookup.cache-type' = 'lru',
    'lookup.cache.max-rows' = '100000',
    'lookup.cache.ttl' = '60000'
);

-- A small table: hold all of it, and reload it every ten minutes.
CREATE TABLE prices (SKU STRING, COUNTRY STRING, PRICE DECIMAL(10, 2)) WITH (
    'connector' = 'db2-x',
    'url' = '${DB2_URL:-jdbc:db2://localhost:50000/DT_TEST}',
    'table-name' = 'PRICES',
    'username' = '${DB2_USER:-db2inst1}',
    'password' = '${DB2_PASSWORD:-}',
    'lookup.cache-type' = 'all',
    'lookup.cache-period' = '600000'
);

CREATE TABLE order_lines (order_id BIGINT, customer STRING, sku STRING, total DECIMAL(14, 2)) WITH (
    'connector' = 'stream-x'
);

INSERT INTO order_lines
SELECT o.order_id, COALESCE(c.NAME, 'unknown'), item.sku, CAST(item.quantity * p.PRICE AS DECIMAL(14, 2))
FROM orders AS o
CROSS JOIN UNNEST(o.items) AS item (sku, quantity)
LEFT JOIN customers FOR SYSTEM_TIME AS OF o.proc AS c ON o.customer_id = c.ID
LEFT JOIN prices FOR SYSTEM_TIME AS OF o.proc AS p ON item.sku = p.SKU AND c.COUNTRY = p.COUNTRY
WHERE o.status <> 'cancelled';
