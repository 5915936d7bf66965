-- A change stream, decoded and printed with its row kinds.
CREATE TABLE source (id BIGINT, name STRING, city STRING, quantity INT, price DECIMAL(10, 2), updated_at TIMESTAMP(3)) WITH ();
CREATE TABLE sink (id BIGINT, name STRING, city STRING, quantity INT, price DECIMAL(10, 2), updated_at TIMESTAMP(3)) WITH ();
INSERT INTO sink SELECT * FROM source;
