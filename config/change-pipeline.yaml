# Keeps OceanBase in step with the database `shop`, whose changes Canal sends to Kafka. See docs/change-streams.md.
source:
  type: kafka
  topic: shop-changes
  properties.bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
  properties.group.id: shop-to-oceanbase
  format: canal-json
  tables: shop.\.*
  tables.exclude: shop.scratch

sink:
  type: oceanbase
  url: ${OCEANBASE_URL:-jdbc:mysql://localhost:2881/test}
  username: ${OCEANBASE_USER:-root@test}
  password: ${OCEANBASE_PASSWORD:-}

route:
  - source-table: shop.\.*
    sink-table: warehouse.shop_<>
    replace-symbol: <>

pipeline:
  name: Shop to OceanBase
  parallelism: 1
