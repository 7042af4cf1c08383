# From the repository's root: docker build -f deploy/Dockerfile -t afterword:0.1.0 .
# BASE is a glibc Linux with `useradd`, and `python3` 3.11 or later with its venv module.
ARG BASE=docker.io/library/python:3.12.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=avro,mcp,msk,otel,protobuf
COPY . /src
RUN python3 -m venv /opt/afterword && /opt/afterword/bin/pip install --no-cache-dir "/src[${EXTRAS}]"
# With the default embedding model inside, a container needs no way out to a model hub.
RUN XDG_CACHE_HOME=/opt/cache /opt/afterword/bin/afterword demo >/dev/null && chmod -R a+rX /opt/cache

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /data afterword && install -d -o 10001 -g 10001 /data /opt/cache
COPY --from=build /opt/afterword /opt/afterword
COPY --from=build --chown=10001:10001 /opt/cache /opt/cache
ENV PATH=/opt/afterword/bin:$PATH XDG_CACHE_HOME=/opt/cache AFTERWORD_DATA_DIR=/data/afterword PYTHONUNBUFFERED=1
# These and /tmp are all that is written, so the root may be read-only. Other models are fetched into the cache.
VOLUME ["/data", "/opt/cache"]
USER 10001:10001
WORKDIR /data
EXPOSE 8420 9464
ENTRYPOINT ["afterword"]
CMD ["worker"]
