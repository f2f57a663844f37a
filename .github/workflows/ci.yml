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
      - run: make test PG=${{ matrix.pg }} SUITES="long plain"

  valgrind:
    name: Minting under valgrind
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make test SUITES=valgrind

  orms:
    name: Recipes for PHP, Ruby and Java
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make test SUITES=orms

  citus:
    name: Citus
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install Citus from its makers' packages
        run: |
          curl --fail --silent --show-error https://install.citusdata.com/community/deb.sh | sudo bash
          sudo apt-get install --yes postgresql-18-citus-14.0 postgresql-server-dev-18
      - run: make test PG=18 SUITES="citus client"
        env:
          SHARDID_REQUIRE_CITUS: 1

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
