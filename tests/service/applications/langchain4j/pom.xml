<!-- LangChain4j's Cohere client and what it needs, for tests/run to fetch. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rerank</groupId>
  <artifactId>langchain4j-calls</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>dev.langchain4j</groupId>
      <artifactId>langchain4j-cohere</artifactId>
      <version>1.11.0-beta19</version>
    </dependency>
  </dependencies>
</project>
