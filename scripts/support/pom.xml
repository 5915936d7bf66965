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
        <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>4.1.1</version></dependency>
        <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>derby</id>
      <dependencies>
        <dependency><groupId>org.apache.derby</groupId><artifactId>derbynet</artifactId><version>10.14.2.0</version></dependency>
        <dependency><groupId>org.apache.derby</groupId><artifactId>derbytools</artifactId><version>10.14.2.0</version></dependency>
        <dependency><groupId>org.apache.derby</groupId><artifactId>derbyclient</artifactId><version>10.14.2.0</version></dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
