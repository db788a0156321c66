name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ctxdive
          key: servers-${{ hashFiles('xtask/src/**') }}
      - run: rustup update stable
      - run: .ci/run

  build:
    strategy:
      matrix:
        include:
          # An old glibc, so that the binary runs on old servers. A static one could not load NVML.
          - { os: ubuntu-22.04, name: linux-x86_64, binary: ctxdive }
          - { os: ubuntu-22.04-arm, name: linux-aarch64, binary: ctxdive }
          - { os: macos-latest, name: macos-aarch64, binary: ctxdive }
          - { os: windows-latest, name: windows-x86_64, binary: ctxdive.exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - run: cargo build --release --locked
      - run: pipx run maturin build --release --out .
      - run: pipx run --spec "$(ls ./*.whl)" ctxdive run localhost:8080 --dry-run
      - run: tar -czf ctxdive-${{ matrix.name }}.tar.gz LICENSE README.md -C target/release ${{ matrix.binary }}
      - uses: actions/upload-artifact@v4
        with:
          name: ctxdive-${{ matrix.name }}
          path: |
            ctxdive-*.tar.gz
            ctxdive-*.whl

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./*.tar.gz ./*.whl --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
