# syntax=docker/dockerfile:1
# IBM's driver is for x86-64: on Arm, build with --platform linux/amd64.

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/enrichd /enrichd

# IBM's own package carries the driver, under IBM's licence (clidriver/license). Read it before you publish the image.
FROM python:3.15-slim-bookworm AS driver
RUN pip install --no-cache-dir --only-binary :all: --target /opt/ibm ibm-db==3.4.0

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 10001 --create-home enrichd
COPY --from=driver /opt/ibm/clidriver /opt/ibm/clidriver
COPY --from=driver /opt/ibm/ibm_db.libs /opt/ibm/ibm_db.libs
# With a Db2 Connect licence, the driver writes to these two folders when it connects.
RUN chown -R enrichd /opt/ibm/clidriver/license /opt/ibm/clidriver/cfgcache
COPY --from=build /enrichd /usr/local/bin/enrichd
ENV IBM_DB_HOME=/opt/ibm/clidriver ENRICHD_HTTP_LISTEN=0.0.0.0:9464
USER 10001
WORKDIR /home/enrichd
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["enrichd", "health"]
ENTRYPOINT ["enrichd"]
CMD ["run"]
