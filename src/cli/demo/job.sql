-- The demo's job. Its broker and the rows of `products` are built in.
SET 'table.local-time-zone' = 'UTC';

CREATE TABLE orders (
  id         INT,
  product_id INT,
  quantity   INT,
  placed_at  TIMESTAMP(3),
  proc AS PROCTIME()
) WITH (
  'connector' = 'kafka-x',
  'topic' = 'orders',
  'properties.group.id' = 'demo',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE products (ID INT, NAME STRING, PRICE DECIMAL(8, 2))
WITH ('connector' = 'filesystem', 'path' = 'products.jsonl');

CREATE TABLE enriched (id INT, product STRING, total DECIMAL(12, 2), placed_at TIMESTAMP(3))
WITH ('connector' = 'stream-x');

INSERT INTO enriched
SELECT o.id, p.NAME, p.PRICE * o.quantity, o.placed_at
FROM orders o
LEFT JOIN products FOR SYSTEM_TIME AS OF o.proc AS p ON o.product_id = p.ID;
