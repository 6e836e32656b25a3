# From the repository's root: docker build -f docker/Dockerfile -t rerank .

# The full image has the C compiler that the scoring kernel needs.
FROM python:3.12 AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/rerank \
 && /opt/rerank/bin/pip install --no-cache-dir ".[serve,vectors]" \
 && /opt/rerank/bin/python -I -c "import rerank.scorers.light._kernel, rerank.ranking._shortcuts" \
 && /opt/rerank/bin/pip uninstall --yes pip

FROM python:3.12-slim
COPY --from=build /opt/rerank /opt/rerank
RUN useradd --uid 10001 --user-group --no-create-home rerank \
 && install -d -o rerank -g rerank /data
ENV PATH=/opt/rerank/bin:$PATH RERANK_HOME=/data HF_HOME=/data/hub
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["rerank"]
# Refuses to start without RERANK_API_KEY: an open service has to be asked for, with --no-auth.
CMD ["serve", "--host", "0.0.0.0"]
