name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.stage }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The two slow stages run only on main.
        stage: >-
          ${{ fromJSON(github.event_name == 'pull_request'
          && '["lint", "test", "system", "stacks", "servers"]'
          || '["lint", "test", "system", "stacks", "servers", "soak", "package"]') }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the oldest Rust that gputop supports
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt \
            --target aarch64-unknown-linux-gnu
          rustup default "$version"
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.stage }}
      - if: matrix.stage == 'stacks' || matrix.stage == 'servers' || matrix.stage == 'package'
        uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run ${{ matrix.stage }}
      - if: matrix.stage == 'package'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # The runner is a virtual Mac: it has Metal, but none of the GPU's counters.
  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup update stable && rustup default stable
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --locked
      - name: Start it
        run: |
          export PATH=$PWD/target/debug:$PATH
          gputop --demo --once
          gputop doctor --capture capture.tar.gz
          gputop run --demo -- sleep 1
          python3 .ci/live_view.py gputop --demo

  # Attaches the files that the package stage has built and checked.
  release:
    if: github.ref_type == 'tag'
    needs: [check, deny]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}

  deny:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: EmbarkStudios/cargo-deny-action@v2
