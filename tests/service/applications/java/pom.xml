<!-- The official Java client and what it needs, for tests/run to fetch. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rerank</groupId>
  <artifactId>java-calls</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>co.elastic.clients</groupId>
      <artifactId>elasticsearch-java</artifactId>
      <version>9.1.5</version>
    </dependency>
  </dependencies>
</project>
