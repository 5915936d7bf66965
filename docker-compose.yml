# A trial stack: sample events flow from Kafka through the reference job, or MySQL is copied into OceanBase.
# docs/deployment.md has the details.
#
#   cp .env.example .env
#   docker compose up --build --scale enrichd=3
name: enrichd

x-logging: &logging
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-kafka-image: &kafka-image
  <<: *logging
  profiles: [light, stdout, oceanbase]
  image: apache/kafka:4.1.1

services:
  enrichd:
    <<: *logging
    build: .
    image: enrichd:local
    platform: linux/amd64
    # Each profile's file names its job, and points that at its servers.
    env_file: deploy/compose/${COMPOSE_PROFILES:?copy .env.example to .env}.env
    environment:
      ENRICHD_SHUTDOWN_TIMEOUT: 25s
      KAFKA_BOOTSTRAP: kafka:19092
      # A group for each profile, so that a trial on stdout does not use up OceanBase's records.
      GROUP: enrichd-${COMPOSE_PROFILES}
    volumes:
      - ./config:/etc/enrichd:ro
    ports:
      # Any free host port, so that there can be several copies: docker compose port --index 1 enrichd 9464
      - 127.0.0.1::9464
    depends_on:
      topics: { condition: service_completed_successfully, required: false }
      mysql: { condition: service_healthy, required: false }
      db2: { condition: service_healthy, required: false }
      oceanbase: { condition: service_healthy, required: false }
    # Bounded, because every start with a wrong password counts towards locking the Db2 account.
    restart: on-failure:2
    stop_grace_period: 35s

  kafka:
    <<: *kafka-image
    environment:
      CLUSTER_ID: ZW5yaWNoZC1jb21wb3NlAA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:19092 >/dev/null
      interval: 15s
      timeout: 15s
      start_period: 1m
    restart: on-failure:2

  topics:
    <<: *kafka-image
    entrypoint: [bash, /stack/create-topics.sh, kafka:19092]
    volumes:
      - ./deploy/compose:/stack:ro
    depends_on:
      kafka: { condition: service_healthy }

  events:
    <<: *kafka-image
    entrypoint: [bash, /stack/produce-events.sh, kafka:19092, /samples/events.jsonl]
    init: true
    volumes:
      - ./deploy/compose:/stack:ro
      - ./config/samples:/samples:ro
    depends_on:
      topics: { condition: service_completed_successfully }
    restart: on-failure:2

  db2:
    <<: *logging
    profiles: [stdout, oceanbase]
    image: icr.io/db2_community/db2:11.5.9.0
    platform: linux/amd64
    # IBM's image needs this.
    privileged: true
    hostname: db2
    ulimits:
      nofile: { soft: 65536, hard: 65536 }
    environment:
      LICENSE: ${DB2_LICENSE:-}
      DB2INST1_PASSWORD: ${DB2_PASSWORD:?set it in .env}
      DBNAME: DT_TEST
      ARCHIVE_LOGS: "false"
      AUTOCONFIG: "false"
    ports:
      - 127.0.0.1:50000:50000
    volumes:
      - db2:/database
      - ./deploy/compose/seed-db2.sh:/var/custom/seed-db2.sh:ro
      - ./config/samples:/samples:ro
    healthcheck:
      # The instance answers, and then restarts, during its set-up. Only the last seeded row shows that it is ready.
      # `db2` keeps its connection by parent process. Without the `exit`, bash would exec the query under another parent.
      test: su - db2inst1 -c 'db2 connect to DT_TEST && db2 "SELECT ID FROM FLINK_DIM WHERE ID = 3"; exit' >/dev/null
      interval: 20s
      timeout: 30s
      start_period: 10m
    restart: on-failure:2
    stop_grace_period: 1m

  mysql:
    <<: *logging
    profiles: [mysql]
    image: mysql:8.4
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON]
    environment:
      # The image refuses to start without a password.
      MYSQL_ROOT_PASSWORD: ${MYSQL_PASSWORD:-}
      MYSQL_DATABASE: shop
      MYSQL_USER: cdc
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:-}
    ports:
      - 127.0.0.1:3306:3306
    volumes:
      - mysql:/var/lib/mysql
      - ./deploy/compose/seed-mysql.sql:/docker-entrypoint-initdb.d/seed-mysql.sql:ro
    healthcheck:
      # While it is seeded, the server takes no TCP connections.
      test: MYSQL_PWD="$$MYSQL_PASSWORD" mysql -h127.0.0.1 -ucdc -e 'SELECT 1' >/dev/null
      interval: 10s
      timeout: 10s
      start_period: 2m
    restart: on-failure:2

  oceanbase:
    <<: *logging
    profiles: [oceanbase, mysql]
    image: oceanbase/oceanbase-ce:4.3.5-lts
    # The image's entry script ignores SIGTERM when it is the first process.
    init: true
    ulimits:
      # Its deployer refuses to start with fewer than 20,000, and Docker 29 gives 1,024.
      nofile: { soft: 65536, hard: 65536 }
    environment:
      MODE: mini
      OB_SERVER_IP: 127.0.0.1
      OB_TENANT_NAME: test
      OB_TENANT_PASSWORD: ${OCEANBASE_PASSWORD:?set it in .env}
      OB_SYS_PASSWORD: ${OCEANBASE_PASSWORD}
      OB_MEMORY_LIMIT: 6G
      OB_DATAFILE_SIZE: 2G
      OB_LOG_DISK_SIZE: 4G
    ports:
      - 127.0.0.1:2881:2881
    volumes:
      - oceanbase:/root/ob
      - oceanbase-cluster:/root/.obd/cluster
    healthcheck:
      # The password is set last, so a login with it shows that the set-up is over.
      test: obclient -h127.0.0.1 -P2881 -uroot@test -p"$$OB_TENANT_PASSWORD" -e 'SELECT 1' >/dev/null
      interval: 15s
      timeout: 15s
      start_period: 6m
    restart: on-failure:2

volumes:
  kafka:
  db2:
  mysql:
  oceanbase:
  oceanbase-cluster:
