# From the root of the checkout: docker build --file deploy/Dockerfile --tag stipule:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked \
    && install --strip target/release/stipule /stipule

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 --mode 700 /var/lib/stipule
COPY --from=build /stipule /usr/local/bin/stipule
COPY LICENSE /usr/share/doc/stipule/
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /var/lib/stipule
ENV STIPULE_LISTEN=0.0.0.0:8642 STIPULE_STATE=/var/lib/stipule/state
EXPOSE 8642
ENTRYPOINT ["stipule"]
CMD ["--help"]
