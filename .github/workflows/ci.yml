name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.pg }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        pg: [14, 15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
      # For the versions that the distribution lacks.
      - uses: mamba-org/setup-micromamba@v2
      - run: make test PG=${{ matrix.pg }}

  valgrind:
    name: Minting under valgrind
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make test SUITES=valgrind

  install:
    name: Packages and installation
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: make demo check-install
      - run: docker build --tag shardid .
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
