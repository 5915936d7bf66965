<!-- The Java programs that the tests and the benchmark run. Each profile is one folder of jars. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>enrichd</groupId>
  <artifactId>test-services</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <profiles>
    <profile>
      <id>kafka</id>
      <dependencies>
        <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version></dependency>
        <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>4.4.0</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>derby</id>
      <!-- Flink uses this client too, and later ones do not run on its Java 17. -->
      <dependencies>
        <dependency><groupId>org.apache.derby</groupId><artifactId>derbynet</artifactId><version>10.16.1.1</version></dependency>
        <dependency><groupId>org.apache.derby</groupId><artifactId>derbytools</artifactId><version>10.16.1.1</version></dependency>
        <dependency><groupId>org.apache.derby</groupId><artifactId>derbyclient</artifactId><version>10.16.1.1</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>flink</id>
      <!-- The last connectors for Flink 1.20. -->
      <dependencies>
        <dependency><groupId>org.apache.flink</groupId><artifactId>flink-connector-kafka</artifactId><version>3.4.0-1.20</version></dependency>
        <dependency><groupId>org.apache.flink</groupId><artifactId>flink-connector-jdbc-core</artifactId><version>3.3.0-1.20</version></dependency>
        <dependency><groupId>org.apache.flink</groupId><artifactId>flink-connector-jdbc-db2</artifactId><version>3.3.0-1.20</version></dependency>
        <dependency><groupId>org.apache.flink</groupId><artifactId>flink-connector-jdbc-mysql</artifactId><version>3.3.0-1.20</version></dependency>
        <dependency><groupId>com.mysql</groupId><artifactId>mysql-connector-j</artifactId><version>26.10.0</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>flink-cdc</id>
      <!-- The driver is the one that Flink CDC's Debezium was built for. -->
      <dependencies>
        <dependency>
          <groupId>org.apache.flink</groupId><artifactId>flink-sql-connector-mysql-cdc</artifactId><version>3.5.0</version>
          <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
        </dependency>
        <dependency><groupId>com.oceanbase</groupId><artifactId>flink-connector-oceanbase</artifactId><version>1.4</version></dependency>
        <dependency><groupId>com.mysql</groupId><artifactId>mysql-connector-j</artifactId><version>8.0.33</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>debezium</id>
      <!-- The version that made tests/changes. With 3.7, the MySQL connector never starts to read the log of MariaDB. -->
      <dependencies>
        <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version></dependency>
        <dependency><groupId>io.debezium</groupId><artifactId>debezium-embedded</artifactId><version>3.3.2.Final</version></dependency>
        <dependency><groupId>io.debezium</groupId><artifactId>debezium-connector-mysql</artifactId><version>3.3.2.Final</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>canal</id>
      <dependencies>
        <dependency><groupId>com.alibaba.otter</groupId><artifactId>canal.parse</artifactId><version>1.1.7</version></dependency>
        <dependency><groupId>com.alibaba.otter</groupId><artifactId>connector.core</artifactId><version>1.1.7</version></dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
