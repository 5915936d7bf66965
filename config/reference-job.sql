-- The reference job: each JSON event from Kafka is joined to its row in a Db2 table, and printed.
--
--   enrichd try config/reference-job.sql --input config/samples/events.jsonl --table side=config/samples/side.jsonl
--   KAFKA_BOOTSTRAP=... DB2_URL=... DB2_USER=... DB2_PASSWORD=... enrichd run config/reference-job.sql
--
-- config/samples/side.sql makes the table in Db2. To write to OceanBase, add --config config/oceanbase.toml.

CREATE TABLE source (
    id        INT,
    name      STRING,
    money     DECIMAL,  -- Bare DECIMAL is (10, 0), as in Flink: 12.5 is read as 13.
    dateone   TIMESTAMP,
    age       BIGINT,
    datethree TIMESTAMP,
    datesix   TIMESTAMP(6),
    datenigth TIMESTAMP(9),
    dtdate    DATE,
    dttime    TIME,
    PROCTIME AS PROCTIME()
) WITH (
    'connector' = 'kafka-x',
    'topic' = '${TOPIC:-events}',
    'properties.bootstrap.servers' = '${KAFKA_BOOTSTRAP:-localhost:9092}',
    'properties.group.id' = '${GROUP:-enrichd-reference}',
    'scan.startup.mode' = 'earliest-offset',  -- Only for a new group: committed offsets win.
    'format' = 'json',
    'json.timestamp-format.standard' = 'SQL'
);

CREATE TABLE side (
    ID          INT,
    NAME        VARCHAR,
    MONEY       DECIMAL,
    DATEONE     TIMESTAMP,
    AGE         BIGINT,
    DATETHREE   TIMESTAMP,
    DATESIX     TIMESTAMP,
    PHONE       BIGINT,
    WECHAT      VARCHAR,
    INCOME      DECIMAL,
    BIRTHDAY    TIMESTAMP,
    DTDATE      DATE,
    DTTIME      TIME,
    TODAY       DATE,
    TIMECURRENT TIME,
    ABOOLEAN    SMALLINT,
    ADOUBLE     DOUBLE,
    AFLOAT      DECIMAL,
    ACHAR       CHAR,
    ABINARY     BYTES,
    ATINYINT    SMALLINT,
    PRIMARY KEY (ID) NOT ENFORCED
) WITH (
    'connector' = 'db2-x',
    'url' = '${DB2_URL:-jdbc:db2://localhost:50000/DT_TEST}',
    'table-name' = 'FLINK_DIM',
    'username' = '${DB2_USER:-db2inst1}',
    'password' = '${DB2_PASSWORD:-}',
    'lookup.cache-type' = 'all',  -- The whole table in memory, reloaded every hour.
    'lookup.parallelism' = '2'
);

CREATE TABLE sink (
    ID          INT,
    NAME        VARCHAR,
    MONEY       DECIMAL,
    DATEONE     TIMESTAMP,
    AGE         BIGINT,
    DATETHREE   TIMESTAMP,
    DATESIX     TIMESTAMP,
    PHONE       BIGINT,
    WECHAT      VARCHAR,
    INCOME      DECIMAL,
    BIRTHDAY    TIMESTAMP,
    DTDATE      DATE,
    DTTIME      TIME,
    TODAY       DATE,
    TIMECURRENT TIME,
    ABOOLEAN    SMALLINT,
    ADOUBLE     DOUBLE,
    AFLOAT      DECIMAL,
    ACHAR       CHAR,
    ABINARY     BYTES,
    ATINYINT    SMALLINT
) WITH (
    'connector' = 'stream-x'
);

-- LEFT keeps an event that has no row in Db2, with NULLs for that row's columns.
CREATE TEMPORARY VIEW enriched AS
SELECT e.id, e.name, e.money, e.dateone, e.age, e.datethree, e.datesix,
       d.PHONE, d.WECHAT, d.INCOME, d.BIRTHDAY,
       e.dtdate, e.dttime,
       d.TODAY, d.TIMECURRENT, d.ABOOLEAN, d.ADOUBLE, d.AFLOAT, d.ACHAR, d.ABINARY, d.ATINYINT
FROM source AS e
LEFT JOIN side FOR SYSTEM_TIME AS OF e.PROCTIME AS d ON e.id = d.ID;

INSERT INTO sink SELECT * FROM enriched;
