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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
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
        image:
          - docker.elastic.co/elasticsearch/elasticsearch:7.17.28
          - docker.elastic.co/elasticsearch/elasticsearch:8.17.4
          - docker.elastic.co/elasticsearch/elasticsearch:9.0.1
          - opensearchproject/opensearch:2.19.1
          - opensearchproject/opensearch:3.5.0
    env:
      CREATEONCE_TEST_IMAGE: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go test -timeout 25m ./...
