name: Elasticsearch

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  contract:
    name: Contract suite on Elasticsearch ${{ matrix.server }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        server: [8.19.0, 9.1.0]
    services:
      elasticsearch:
        image: docker.elastic.co/elasticsearch/elasticsearch:${{ matrix.server }}
        env:
          discovery.type: single-node
          xpack.security.enabled: "false"
          cluster.routing.allocation.disk.threshold_enabled: "false"
          ES_JAVA_OPTS: -Xms1g -Xmx1g
        ports:
          - 127.0.0.1:9200:9200
        options: >-
          --health-cmd "curl -fsS localhost:9200/_cluster/health?wait_for_status=yellow"
          --health-interval 5s --health-retries 40
    env:
      RERANK_TEST_ES_URL: http://127.0.0.1:9200
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: >-
          pip install -e ".[serve,vectors]"
          cohere httpx hypothesis jsonschema onnx opentelemetry-sdk playwright pytest trustme
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus # promtool
      - run: >-
          pytest tests/indexer/test_contract.py tests/indexer/test_foreign.py
          tests/service --ignore tests/service/test_page.py

  image:
    name: Image and compose file
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait
      - run: docker compose run --rm -v "$PWD/examples:/examples:ro" rerank index /examples/faq.jsonl
      - run: >-
          curl -fsSi "127.0.0.1:8000/rerank-default/_search?q=kettle" | grep -i "^x-rerank: reranked"
      - if: failure()
        run: docker compose logs
