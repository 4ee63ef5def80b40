name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90 # the time limits in .ci/run add up to 80 minutes
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # .ci/api reads the last release
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: .ci/run

  engines:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # The job above runs OpenSearch 2.19, and Elasticsearch 8.19 without its Go client.
        version: [3.5.0, 7.17.29, 9.0.1]
        include:
          - version: 8.19.21
            tags: goelasticsearch
    env:
      CREATEONCE_TEST_VERSION: ${{ matrix.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # a test builds the last release
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go test -tags "${{ matrix.tags }}" -timeout 25m ./integration
