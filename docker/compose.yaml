# A trial stack for one machine: docker compose -f docker/compose.yaml up --build --wait
# Neither server asks for credentials, which is why both are published on loopback only.
name: rerank

services:
  elasticsearch:
    image: docker.elastic.co/elasticsearch/elasticsearch:9.1.0
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms512m -Xmx512m
    ports:
      - 127.0.0.1:9200:9200
    volumes:
      - elasticsearch:/usr/share/elasticsearch/data
    healthcheck:
      test: [CMD, curl, -fsS, "http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=4s"]
      interval: 5s
      timeout: 5s
      start_period: 120s

  # The image brings its own health check.
  rerank:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [serve, --host, 0.0.0.0, --no-auth]
    environment:
      RERANK_ES: http://elasticsearch:9200
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - rerank:/data # the encoder, and its cache of vectors
    depends_on:
      elasticsearch:
        condition: service_healthy
    stop_grace_period: 35s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  elasticsearch:
  rerank:
