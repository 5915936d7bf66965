-- Nested JSON, three lookups (by number, by text, and by an earlier lookup's column) and twenty expressions.
CREATE TABLE source (
    order_id  BIGINT,
    placed_at TIMESTAMP(3),
    promised  STRING,
    buyer     ROW<id INT, email STRING, phone STRING, address ROW<city STRING, street STRING>>,
    item      ROW<sku STRING, quantity INT, price DECIMAL(10, 2)>,
    tags      ARRAY<STRING>,
    attributes MAP<STRING, STRING>,
    referrer  STRING,
    buyer_id AS buyer.id,
    sku AS item.sku,
    proc AS PROCTIME()
) WITH ();

CREATE TABLE customers (ID INT, NAME STRING, TIER STRING, REGION_ID INT, JOINED DATE) WITH ();
CREATE TABLE products (SKU STRING, TITLE STRING, COST DECIMAL(10, 2)) WITH ();
CREATE TABLE regions (ID INT, NAME STRING, TAX DECIMAL(5, 4)) WITH ();

CREATE TABLE sink (
    order_id BIGINT, customer STRING, product STRING, region STRING,
    net DECIMAL(14, 2), gross DECIMAL(14, 2), margin DECIMAL(14, 2), size_class STRING, tier STRING,
    mail_domain STRING, masked_phone STRING, campaign STRING, mail_hash STRING, address STRING,
    family STRING, order_day STRING, order_hour BIGINT, promised_at TIMESTAMP(3), hours_to_deliver INT,
    cancel_until TIMESTAMP(3), first_tag STRING, tag_count INT, channel STRING, from_search BOOLEAN
) WITH ();

INSERT INTO sink
SELECT o.order_id, c.NAME, p.TITLE, r.NAME,
       CAST(o.item.price * o.item.quantity AS DECIMAL(14, 2)),
       CAST(ROUND(o.item.price * o.item.quantity * (1 + r.TAX), 2) AS DECIMAL(14, 2)),
       CAST((o.item.price - p.COST) * o.item.quantity AS DECIMAL(14, 2)),
       CASE WHEN o.item.quantity >= 8 THEN 'large' WHEN o.item.quantity >= 3 THEN 'usual' ELSE 'small' END,
       UPPER(COALESCE(c.TIER, 'guest')),
       REGEXP_EXTRACT(o.buyer.email, '@([a-z0-9.]+)$', 1),
       REGEXP_REPLACE(o.buyer.phone, '[0-9]{4}$', '****'),
       REGEXP_EXTRACT(o.referrer, 'campaign=([a-z]+-[0-9]+)', 1),
       MD5(LOWER(o.buyer.email)),
       CONCAT_WS(', ', TRIM(o.buyer.address.street), o.buyer.address.city),
       SUBSTRING(o.sku, 1, 6),
       DATE_FORMAT(o.placed_at, 'yyyy/MM/dd'),
       EXTRACT(HOUR FROM o.placed_at),
       TO_TIMESTAMP(o.promised, 'dd.MM.yyyy HH:mm'),
       TIMESTAMPDIFF(HOUR, o.placed_at, TO_TIMESTAMP(o.promised, 'dd.MM.yyyy HH:mm')),
       o.placed_at + INTERVAL '30' MINUTE,
       o.tags[1],
       CARDINALITY(o.tags),
       o.attributes['channel'],
       o.referrer LIKE '%/search?%'
FROM source AS o
LEFT JOIN customers FOR SYSTEM_TIME AS OF o.proc AS c ON o.buyer_id = c.ID
LEFT JOIN products FOR SYSTEM_TIME AS OF o.proc AS p ON o.sku = p.SKU
LEFT JOIN regions FOR SYSTEM_TIME AS OF o.proc AS r ON c.REGION_ID = r.ID;
