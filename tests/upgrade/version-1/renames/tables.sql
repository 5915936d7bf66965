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
INSERT INTO `_enrichd_columns` VALUES ('orders', 1, 'seen', 'id', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 0', 10);
INSERT INTO `_enrichd_columns` VALUES ('orders', 10, 'seen', 'c', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 6', 70);
INSERT INTO `_enrichd_columns` VALUES ('orders', 2, 'seen', 'a', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 0', 10);
INSERT INTO `_enrichd_columns` VALUES ('orders', 3, 'seen', 'spare', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 0', 10);
INSERT INTO `_enrichd_columns` VALUES ('orders', 4, 'stored', '', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 0', 10);
INSERT INTO `_enrichd_columns` VALUES ('orders', 5, 'rename', 'a', 'b', 'shop.orders', '<topic>[0]', '21a60358a4af9040fb4929ab96c9c619a201ac7d clause 0', 20);
INSERT INTO `_enrichd_columns` VALUES ('orders', 6, 'seen', 'b', '', 'shop.orders', '<topic>[0]', '<topic>[0] offset 2', 30);
INSERT INTO `_enrichd_columns` VALUES ('orders', 7, 'rename', 'b', 'c', 'shop.orders', '<topic>[0]', 'a739d691dd741243199ad42335c0e5ae4b8f5247 clause 0', 40);
INSERT INTO `_enrichd_columns` VALUES ('orders', 8, 'drop', 'spare', '', 'shop.orders', '<topic>[0]', 'f8a9f2c97487aa37b3d2b95339eae9af36d55829 clause 0', 50);
INSERT INTO `_enrichd_columns` VALUES ('orders', 9, 'add', 'a', '', 'shop.orders', '<topic>[0]', '6077ac2e980867558784875f288cfd9cfa5df378 clause 0', 60);
CREATE TABLE `orders` (
  `id` int(11) NOT NULL,
  `c` varchar(20) DEFAULT NULL,
  `spare` varchar(20) DEFAULT NULL,
  `a` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ORGANIZATION INDEX DEFAULT CHARSET = utf8mb4 ROW_FORMAT = DYNAMIC COMPRESSION = 'zstd_1.3.8' REPLICA_NUM = 1 BLOCK_SIZE = 16384 USE_BLOOM_FILTER = FALSE ENABLE_MACRO_BLOCK_BLOOM_FILTER = FALSE TABLET_SIZE = 134217728 PCTFREE = 0;
INSERT INTO `orders` VALUES (1, 'first', 'kept', NULL);
INSERT INTO `orders` VALUES (2, 'second', 'kept', NULL);
INSERT INTO `orders` VALUES (3, 'third', NULL, 'fresh');
