# Builds and tests the wheels and the sdist, and keeps them as artifacts. It publishes nothing.
name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        # Each builds for its own CPU, so no test is emulated.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Before the build, whose container leaves target/ to another user.
      - name: Test the core on this CPU's back ends
        run: cargo test --locked -p cofitor-core
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          # The oldest that PyArrow's wheels support.
          manylinux: "2_28"
      - name: Test the wheel on the oldest Python
        run: |
          python -m pip install "$(echo dist/*.whl)[test]"
          python -m pytest
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Run the same wheel on a recent Python, with no extras
        run: |
          python -m pip install dist/*.whl
          cofitor demo
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Test the sdist with the oldest Rust and dependencies that it declares
        env:
          RUSTUP_TOOLCHAIN: "1.89"
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          python -m pip install "$(echo dist/*.tar.gz)[test]" \
            "click==8.2.*" "numpy==2.0.*" "pyarrow==21.*" "tqdm==4.66.*"
          python -m pytest
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
