# From the repository's root: docker build --file deploy/Dockerfile --tag driftline .

# The vendored OpenSSL, curl and librdkafka need CMake, and the perl, make and C toolchain of the full image.
FROM rust:1.100-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends cmake
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release && strip -o /driftline target/release/driftline

# glibc, libgcc and CA certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot AS runtime
COPY --from=build /driftline /usr/local/bin/driftline
COPY LICENSE /usr/share/doc/driftline/LICENSE
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# The base starts in that user's home, which a platform's own choice of user could not enter.
WORKDIR /
# Fails the build if the binary needs a library that this base lacks.
RUN ["/usr/local/bin/driftline", "--version"]
ENV DRIFTLINE_CONFIG=/etc/driftline/driftline.yaml
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/driftline"]
CMD ["run"]

# For the Compose stack: adds the made-up shop's reference.
FROM runtime AS demo
RUN ["/usr/local/bin/driftline", "demo", "--save", "/home/nonroot/shop"]

# The last stage is the one that is built by default.
FROM runtime
