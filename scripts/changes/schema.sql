-- The source database before anyone listens. Debezium's snapshot reads its one row.
CREATE USER capture@'127.0.0.1' IDENTIFIED BY 'capture';
GRANT ALL ON *.* TO capture@'127.0.0.1';
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;
CREATE TABLE kinds (
  id INT PRIMARY KEY, tiny TINYINT, uint INT UNSIGNED, ubig BIGINT UNSIGNED, money DECIMAL(10, 2), single FLOAT, wide DOUBLE,
  code CHAR(4), name VARCHAR(20), body TEXT, bytes VARBINARY(8), image BLOB, day DATE, clock TIME(6), born DATETIME,
  moment DATETIME(6), instant TIMESTAMP(3) NULL, era YEAR, flag BIT(1), bits BIT(10), size ENUM('small', 'large'),
  colours SET('red', 'green', 'blue'), doc JSON
);
CREATE TABLE orders (id BIGINT PRIMARY KEY, item VARCHAR(20), price DECIMAL(10, 2));
CREATE TABLE scratch (id INT PRIMARY KEY, spare INT);
INSERT INTO kinds (id, name) VALUES (1, 'before');
