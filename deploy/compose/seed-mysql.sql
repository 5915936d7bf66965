-- MySQL's image runs this once, in the database `shop`. The two events stand in for an application.
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc;

CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL);

INSERT INTO customers VALUES (1, 'first'), (2, 'second'), (3, 'third');

CREATE TABLE orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer INT NOT NULL,
  price DECIMAL(8, 2) NOT NULL,
  status ENUM('placed', 'shipped') NOT NULL DEFAULT 'placed',
  placed_at TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  KEY (status)
);

CREATE EVENT place_an_order ON SCHEDULE EVERY 1 SECOND DO
  INSERT INTO orders (customer, price) VALUES (1 + FLOOR(RAND() * 3), ROUND(RAND() * 100, 2));

CREATE EVENT ship_orders ON SCHEDULE EVERY 3 SECOND DO
  UPDATE orders SET status = 'shipped' WHERE status = 'placed';
