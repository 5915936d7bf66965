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
INSERT INTO `_enrichd_columns` VALUES ('kinds', 1, 'seen', 'id', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 10, 'seen', 'body', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 11, 'seen', 'bytes', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 12, 'seen', 'image', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 13, 'seen', 'day', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 14, 'seen', 'clock', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 15, 'seen', 'born', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 16, 'seen', 'moment', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 17, 'seen', 'instant', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 18, 'seen', 'era', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 19, 'seen', 'flag', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 2, 'seen', 'tiny', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 20, 'seen', 'bits', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 21, 'seen', 'size', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 22, 'seen', 'colours', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 23, 'seen', 'doc', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 24, 'stored', '', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 3, 'seen', 'uint', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 4, 'seen', 'ubig', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 5, 'seen', 'money', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 6, 'seen', 'single', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 7, 'seen', 'wide', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 8, 'seen', 'code', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
INSERT INTO `_enrichd_columns` VALUES ('kinds', 9, 'seen', 'name', '', 'shop.kinds', '<topic>[0]', '<topic>[0] offset 2', 1798918901000);
CREATE TABLE `kinds` (
  `id` int(11) NOT NULL,
  `tiny` smallint(6) DEFAULT NULL,
  `uint` bigint(20) DEFAULT NULL,
  `ubig` bigint(20) DEFAULT NULL,
  `money` decimal(10,2) DEFAULT NULL,
  `single` float DEFAULT NULL,
  `wide` double DEFAULT NULL,
  `code` longtext DEFAULT NULL,
  `name` longtext DEFAULT NULL,
  `body` longtext DEFAULT NULL,
  `bytes` longblob DEFAULT NULL,
  `image` longblob DEFAULT NULL,
  `day` date DEFAULT NULL,
  `clock` time(6) DEFAULT NULL,
  `born` timestamp(3) NULL DEFAULT NULL,
  `moment` timestamp(6) NULL DEFAULT NULL,
  `instant` timestamp(6) NULL DEFAULT NULL,
  `era` int(11) DEFAULT NULL,
  `flag` tinyint(1) DEFAULT NULL,
  `bits` varbinary(2) DEFAULT NULL,
  `size` longtext DEFAULT NULL,
  `colours` longtext DEFAULT NULL,
  `doc` longtext DEFAULT NULL,
  PRIMARY KEY (`id`)
) ORGANIZATION INDEX DEFAULT CHARSET = utf8mb4 ROW_FORMAT = DYNAMIC COMPRESSION = 'zstd_1.3.8' REPLICA_NUM = 1 BLOCK_SIZE = 16384 USE_BLOOM_FILTER = FALSE ENABLE_MACRO_BLOCK_BLOOM_FILTER = FALSE TABLET_SIZE = 134217728 PCTFREE = 0;
INSERT INTO `kinds` VALUES (1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'before', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO `kinds` VALUES (2, -128, 4294967295, -1, -12345678.90, 1.5e0, -2.25e+100, 'ab', 'grüße \"🙂\"', 'long\ntext', x'00ff10', x'80', '1969-12-31', '23:59:59.123456', '1960-02-29 02:08:22', '2020-07-30 02:08:22.123456', '2020-07-30 10:08:22.123000', 2024, 1, x'0201', 'large', 'red,blue', '{\"a\": [1, 2]}');
INSERT INTO `kinds` VALUES (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
