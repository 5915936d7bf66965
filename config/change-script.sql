-- Keeps a table of priced orders in step with Debezium's events of shop.orders. See docs/change-streams.md.
CREATE TABLE orders (
  id BIGINT,
  item STRING,
  price DECIMAL(10, 2),
  changed_at TIMESTAMP_LTZ(3) METADATA FROM 'value.source.timestamp' VIRTUAL
) WITH (
  'connector' = 'kafka',
  'topic' = 'source.shop.orders',
  'properties.bootstrap.servers' = '${KAFKA_BOOTSTRAP:-localhost:9092}',
  'properties.group.id' = 'priced-orders',
  'format' = 'debezium-json'
);

CREATE TABLE priced_orders (
  id BIGINT,
  item STRING,
  price DECIMAL(10, 2),
  changed_at TIMESTAMP_LTZ(3),
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'oceanbase',
  'url' = '${OCEANBASE_URL:-jdbc:mysql://localhost:2881/test}',
  'username' = '${OCEANBASE_USER:-root@test}',
  'password' = '${OCEANBASE_PASSWORD:-}'
);

-- An order that loses its price is deleted.
INSERT INTO priced_orders SELECT id, item, price, changed_at FROM orders WHERE price IS NOT NULL;
