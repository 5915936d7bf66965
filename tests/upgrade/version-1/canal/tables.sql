CREATE TABLE `_enrichd_columns` (
  `table_name` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `step` int(11) NOT NULL,
  `kind` varchar(1024) DEFAULT NULL,
  `column_name` varchar(1024) DEFAULT NULL,
  `new_name` varchar(1024) DEFAULT NULL,
  `source_table` varchar(1024) DEFAULT NULL,
  `source_partition` varchar(1024) DEFAULT NULL,
  `event` varchar(1024) DEFAULT NULL,
  `source_time` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`table_name`, `step`)
) ORGANIZATION INDEX DEFAULT CHARSET = utf8mb4 ROW_FORMAT = DYNAMIC COMPRESSION = 'zstd_1.3.8' REPLICA_NUM = 1 BLOCK_SIZE = 16384 USE_BLOOM_FILTER = FALSE ENABLE_MACRO_BLOCK_BLOOM_FILTER = FALSE TABLET_SIZE = 134217728 PCTFREE = 0 COMMENT = 'What enrichd knows of the source\'s columns. Renames depend on it.';
INSERT INTO `_enrichd_columns` VALUES ('kinds', 1, 'seen', 'id', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 10, 'seen', 'body', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 11, 'seen', 'bytes', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 12, 'seen', 'image', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 13, 'seen', 'day', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 14, 'seen', 'clock', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 15, 'seen', 'born', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 16, 'seen', 'moment', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 17, 'seen', 'instant', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 18, 'seen', 'era', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 19, 'seen', 'flag', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 2, 'seen', 'tiny', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 20, 'seen', 'bits', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 21, 'seen', 'size', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 22, 'seen', 'colours', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 23, 'seen', 'doc', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 24, 'stored', '', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 3, 'seen', 'uint', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 4, 'seen', 'ubig', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 5, 'seen', 'money', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 6, 'seen', 'single', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 7, 'seen', 'wide', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 8, 'seen', 'code', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 9, 'seen', 'name', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 1, 'seen', 'id', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 6', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 10, 'seen', 'remark', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 21', 1798918912000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 2, 'seen', 'item', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 6', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 3, 'seen', 'price', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 6', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 4, 'stored', '', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 6', 1798918903000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 5, 'add', 'note', '', 'shop.orders', '<topic>[0]', '0af7049fb60fbe25e7906609206eebfb71b1813c clause 0', 1798918906000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 6, 'seen', 'note', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 15', 1798918906000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 7, 'rename', 'item', 'product', 'shop.orders', '<topic>[0]', '79d54cf53f2a6d7a651283b09dd75d301b0a47ec clause 0', 1798918909000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 8, 'seen', 'product', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 18', 1798918909000);
INSERT INTO `_enrichd_columns` VALUES ('orders', 9, 'rename', 'note', 'remark', 'shop.orders', '<topic>[0]', 'a439bf5ab9e118d4c876c2357a56c466cd9cf7b0 clause 0', 1798918912000);
INSERT INTO `_enrichd_columns` VALUES ('scratch', 1, 'seen', 'id', '', 'shop.scratch', '<topic>[0]', '<topic>[0] offset 23', 1798918912000);
INSERT INTO `_enrichd_columns` VALUES ('scratch', 2, 'seen', 'spare', '', 'shop.scratch', '<topic>[0]', '<topic>[0] offset 23', 1798918912000);
INSERT INTO `_enrichd_columns` VALUES ('scratch', 3, 'stored', '', '', 'shop.scratch', '<topic>[0]', '<topic>[0] offset 23', 1798918912000);
INSERT INTO `_enrichd_columns` VALUES ('scratch', 4, 'drop', 'spare', '', 'shop.scratch', '<topic>[0]', 'e273d60474b8659b398faff168241e12b3d177f3 clause 0', 1798918915000);
CREATE TABLE `kinds` (
  `id` int(11) NOT NULL,
  `tiny` tinyint(4) DEFAULT NULL,
  `uint` bigint(20) DEFAULT NULL,
  `ubig` decimal(20,0) DEFAULT NULL,
  `money` decimal(10,2) DEFAULT NULL,
  `single` float DEFAULT NULL,
  `wide` double DEFAULT NULL,
  `code` char(4) DEFAULT NULL,
  `name` varchar(20) DEFAULT NULL,
  `body` longtext DEFAULT NULL,
  `bytes` varbinary(8) DEFAULT NULL,
  `image` longblob DEFAULT NULL,
  `day` date DEFAULT NULL,
  `clock` time(6) DEFAULT NULL,
  `born` timestamp NULL DEFAULT NULL,
  `moment` timestamp(6) NULL DEFAULT NULL,
  `instant` timestamp(3) NULL DEFAULT NULL,
  `era` smallint(6) DEFAULT NULL,
  `flag` tinyint(1) DEFAULT NULL,
  `bits` decimal(20,0) DEFAULT NULL,
  `size` longtext DEFAULT NULL,
  `colours` longtext DEFAULT NULL,
  `doc` longtext DEFAULT NULL,
  PRIMARY KEY (`id`)
) ORGANIZATION INDEX DEFAULT CHARSET = utf8mb4 ROW_FORMAT = DYNAMIC COMPRESSION = 'zstd_1.3.8' REPLICA_NUM = 1 BLOCK_SIZE = 16384 USE_BLOOM_FILTER = FALSE ENABLE_MACRO_BLOCK_BLOOM_FILTER = FALSE TABLET_SIZE = 134217728 PCTFREE = 0;
INSERT INTO `kinds` VALUES (2, -128, 4294967295, 18446744073709551615, -12345678.90, 1.5e0, -2.25e+100, 'ab', 'grüße \"🙂\"', 'long\ntext', x'00ff10', x'80', '1969-12-31', '23:59:59.123456', '1960-02-29 02:08:22', '2020-07-30 02:08:22.123456', '2020-07-30 02:08:22.123000', 2024, 1, 513, 'large', 'red,blue', '{\"a\": [1, 2]}');
INSERT INTO `kinds` VALUES (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TABLE `orders` (
  `id` bigint(20) NOT NULL,
  `product` varchar(20) DEFAULT NULL,
  `price` decimal(10,2) DEFAULT NULL,
  `remark` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ORGANIZATION INDEX DEFAULT CHARSET = utf8mb4 ROW_FORMAT = DYNAMIC COMPRESSION = 'zstd_1.3.8' REPLICA_NUM = 1 BLOCK_SIZE = 16384 USE_BLOOM_FILTER = FALSE ENABLE_MACRO_BLOCK_BLOOM_FILTER = FALSE TABLET_SIZE = 134217728 PCTFREE = 0;
INSERT INTO `orders` VALUES (2, 'ink', 9.99, 'old');
INSERT INTO `orders` VALUES (30, 'pad', 0.05, NULL);
INSERT INTO `orders` VALUES (4, 'cap', 1.00, 'new');
INSERT INTO `orders` VALUES (5, 'box', 3.00, 'last');
CREATE TABLE `scratch` (
  `id` int(11) NOT NULL,
  `spare` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ORGANIZATION INDEX DEFAULT CHARSET = utf8mb4 ROW_FORMAT = DYNAMIC COMPRESSION = 'zstd_1.3.8' REPLICA_NUM = 1 BLOCK_SIZE = 16384 USE_BLOOM_FILTER = FALSE ENABLE_MACRO_BLOCK_BLOOM_FILTER = FALSE TABLET_SIZE = 134217728 PCTFREE = 0;
INSERT INTO `scratch` VALUES (1, 1);
INSERT INTO `scratch` VALUES (424242, NULL);
