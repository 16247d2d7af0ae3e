name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CCACHE_MAXSIZE: 1G

jobs:
  # Warnings and findings are errors here, and each version of g++, clang-format and clang-tidy has
  # its own. The container fixes those versions.
  check:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      options: --init --shm-size 1g # Open MPI's ranks meet in /dev/shm.
    timeout-minutes: 240
    steps:
      - name: Install git and ccache # Without git, the checkout would not be a repository.
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates ccache git zstd
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Own the checkout, or git refuses it
        run: chown -R "$(id -u):$(id -g)" .
      - uses: actions/cache@v5
        with:
          path: ~/.cache/ccache
          key: ccache-debian-${{ github.sha }}
          restore-keys: ccache-debian-
      # For a PyTorch that does not fill the disk with CUDA's libraries.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: .ci/run
      - if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
        run: scripts/release-check

  # The README's way, as a user without root on the runner's own system.
  ubuntu:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y ccache
      - uses: actions/cache@v5
        with:
          path: ~/.cache/ccache
          key: ccache-ubuntu-${{ github.sha }}
          restore-keys: ccache-ubuntu-
      - run: scripts/run tutorial
      - run: scripts/test
