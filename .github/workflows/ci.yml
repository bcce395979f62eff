name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  debian:
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, tests/platform/run]
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 40
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.command }}

  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: brew install openssl@3 catch2 cli11 nlohmann-json hiredis redis cpp-httplib boost asio tomlplusplus
      - run: cmake -S . -B build -DCMAKE_UNITY_BUILD=ON -DRATEKIT_BUILD_BENCH=OFF
      - run: cmake --build build --parallel 3
      - run: ctest --test-dir build --output-on-failure --no-tests=error

  msvc:
    runs-on: windows-latest
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: vcpkg install catch2 boost-multiprecision --triplet x64-windows
      - run: >-
          cmake -S . -B build -DRATEKIT_BUILD_BENCH=OFF
          -DCMAKE_TOOLCHAIN_FILE="$VCPKG_INSTALLATION_ROOT/scripts/buildsystems/vcpkg.cmake"
      - run: cmake --build build --config Debug --parallel
      - run: ctest --test-dir build -C Debug --output-on-failure --no-tests=error
