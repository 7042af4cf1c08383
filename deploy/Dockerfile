# From the repository's root: docker build -f deploy/Dockerfile -t afterword:0.1.0 .
FROM python:3.12.11-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/afterword && /opt/afterword/bin/pip install --no-cache-dir '/src[mcp,avro,protobuf]'
# With the default embedding model inside, a container needs no way out to a model hub.
ENV XDG_CACHE_HOME=/opt/cache
RUN /opt/afterword/bin/afterword demo >/dev/null && chmod -R a+rX /opt/cache

FROM python:3.12.11-slim-bookworm
COPY --from=build /opt /opt
RUN useradd --system --uid 10001 afterword && install -d -o afterword /data
ENV PATH=/opt/afterword/bin:$PATH XDG_CACHE_HOME=/opt/cache AFTERWORD_DATA_DIR=/data/afterword PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8420 9464
ENTRYPOINT ["afterword"]
CMD ["worker"]
