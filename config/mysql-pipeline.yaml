# Copies MySQL's database `shop` into OceanBase, and follows its changes. See docs/pipelines.md.
source:
  type: mysql
  hostname: ${MYSQL_HOST:-localhost}
  port: ${MYSQL_PORT:-3306}
  username: ${MYSQL_USER:-cdc}
  password: ${MYSQL_PASSWORD:-}
  tables: shop.\.*

sink:
  type: oceanbase
  url: ${OCEANBASE_URL:-jdbc:mysql://localhost:2881/test}
  username: ${OCEANBASE_USER:-root@test}
  password: ${OCEANBASE_PASSWORD:-}

pipeline:
  name: MySQL to OceanBase
