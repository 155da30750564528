name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      # cargo-binstall finds the archive by the package's version and repository.
      - name: Check the manifest
        run: |
          cargo metadata --no-deps --format-version 1 |
            jq --exit-status '.packages[] | select(.name == "cargo-misfire")
              | "v\(.version)" == env.GITHUB_REF_NAME
                and .repository == "\(env.GITHUB_SERVER_URL)/\(env.GITHUB_REPOSITORY)"'
      - run: .ci/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/packages/*

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag ./*
        env:
          GH_TOKEN: ${{ github.token }}
