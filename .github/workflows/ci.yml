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

  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: scripts/test

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: brew install cli11 eigen fast_float fmt googletest libzip ninja nlohmann-json pcre2 protozero
      - run: cmake --preset cpu -DCMAKE_UNITY_BUILD=ON
      - run: cmake --build --preset cpu
      - run: ctest --preset cpu --parallel 3 --no-tests=error

  windows:
    runs-on: windows-2025
    timeout-minutes: 90
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          pacboy: >-
            cli11:p cmake:p eigen3:p fast_float:p fmt:p gcc:p gtest:p libzip:p ninja:p
            nlohmann-json:p pcre2:p zlib:p
      - run: cmake --preset cpu -DCMAKE_UNITY_BUILD=ON
      - run: cmake --build --preset cpu
      - run: ctest --preset cpu --parallel 4 --no-tests=error
