# From the repository's root: docker build -f docker/Dockerfile -t inr .
FROM mambaorg/micromamba:2-debian12-slim AS build
USER root
ENV XDG_CACHE_HOME=/opt
WORKDIR /src
# A layer of its own, so that a change to the sources installs nothing.
COPY environment.yml run ./
RUN ./run exec true
COPY . .
RUN ./run build && ./run exec docker/collect_runtime.sh /runtime

FROM debian:12-slim
RUN useradd --uid 10001 --user-group --no-create-home inr && install -d -o inr -g inr /data
COPY --from=build /runtime /
USER 10001:10001
# Every interface of the container. The service has no authentication, so publish its ports on 127.0.0.1 only.
ENV INR_DATA_DIR=/data INR_LISTEN=0.0.0.0:50051 INR_HTTP_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 50051 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["inr", "architectures"]
ENTRYPOINT ["inrd"]
