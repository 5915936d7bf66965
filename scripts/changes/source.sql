-- What the source database goes through while Canal and Debezium listen. The last insert tells them to stop.
USE shop;
INSERT INTO kinds VALUES (2, -128, 4294967295, 18446744073709551615, -12345678.90, 1.5, -2.25e100, 'ab', 'grüße "🙂"', 'long\ntext',
  x'00ff10', x'80', '1969-12-31', '23:59:59.123456', '1960-02-29 10:08:22', '2020-07-30 10:08:22.123456',
  '2020-07-30 10:08:22.123', 2024, b'1', b'1000000001', 'large', 'red,blue', '{"a": [1, 2]}');
INSERT INTO kinds (id) VALUES (3);
INSERT INTO orders VALUES (1, 'pen', 2.50), (2, 'ink', NULL), (3, 'pad', 0.05);
UPDATE orders SET price = 9.99 WHERE id < 3;
UPDATE orders SET id = 30 WHERE id = 3;
DELETE FROM orders WHERE id = 1;
ALTER TABLE orders ADD COLUMN note VARCHAR(20);
INSERT INTO orders VALUES (4, 'cap', 1.00, 'new');
ALTER TABLE orders RENAME COLUMN item TO product;
UPDATE orders SET note = 'old' WHERE id = 2;
ALTER TABLE `shop`.`orders` CHANGE `note` `remark` VARCHAR(20), ADD INDEX (product);
INSERT INTO orders VALUES (5, 'box', 3.00, 'last');
INSERT INTO scratch VALUES (1, 1);
ALTER TABLE scratch DROP COLUMN spare;
TRUNCATE scratch;
INSERT INTO scratch VALUES (424242);
