# A tag such as v0.1.0 publishes the binaries, the image, the chart, and the rules and dashboards.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.read.outputs.version }}
      image: ${{ steps.read.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - id: read
        name: Check that the tag is the crate's version
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["package"]["version"])')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, and Cargo.toml says $version"
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  binary:
    needs: version
    strategy:
      matrix:
        # The oldest Linux runners, since a binary needs the glibc that it was built on or a later one.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: driftline-${{ needs.version.outputs.version }}-${{ matrix.target }}
      CARGO_PROFILE_RELEASE_STRIP: symbols
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --release
      - name: Check that the demo finds a fault
        run: target/release/driftline demo --for 30s | grep firing
      - name: Pack
        run: |
          mkdir -p dist "$NAME/completions"
          cp target/release/driftline LICENSE README.md "$NAME"
          for shell in bash zsh fish; do
            "$NAME/driftline" completions "$shell" >"$NAME/completions/driftline.$shell"
          done
          tar -czf "dist/$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  image:
    needs: [version, binary]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.version.outputs.image }}:${{ needs.version.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          docker build --file deploy/Dockerfile --tag "$TAG" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - name: Check that the demo finds a fault, confined as the chart confines it
        run: docker run --rm --read-only --tmpfs /tmp --cap-drop ALL "$TAG" demo --for 30s | grep firing
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$TAG"

  publish:
    needs: [version, binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.version.outputs.version }}
      IMAGE: ${{ needs.version.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Pack the chart, rules and dashboards, pointed at this release's image and runbook
        run: |
          runbook=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/runbook.md
          chart=deploy/helm/driftline
          sed -i "s|^  repository: .*|  repository: $IMAGE|; s|^runbookUrl: .*|runbookUrl: $runbook|" "$chart/values.yaml"
          helm package "$chart" --version "$VERSION" --app-version "$VERSION" --destination dist
          cp -r "$chart/files" monitoring
          sed -i "s|docs/runbook.md#|$runbook#|" monitoring/*.yaml
          tar -czf "dist/driftline-$VERSION-monitoring.tar.gz" monitoring
          (cd dist && sha256sum -- *gz >SHA256SUMS)
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          [[ $VERSION == *-* ]] && early=true || early=false
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$early" dist/*
