# Builds, tests and packages on each system. A tag also gets a draft release. It has never run.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      options: --shm-size 2g
    steps:
      - run: apt-get update && apt-get install -y git curl bzip2 ca-certificates
      - uses: actions/checkout@v4
      - run: .ci/run
      - run: build/bin/coppice doctor

  # The packages for Linux and for Windows are both made on Debian.
  packages:
    runs-on: ubuntu-24.04
    container: debian:12
    strategy:
      matrix:
        system: [linux, windows]
    steps:
      - run: apt-get update && apt-get install -y git curl bzip2 ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/package ${{ matrix.system }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: build/packages

  windows:
    runs-on: windows-2025
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - run: git config --global core.autocrlf false
        shell: bash
      - uses: actions/checkout@v4
      - uses: msys2/setup-msys2@v2
        with:
          msystem: ucrt64
          pacboy: >-
            gcc:p cmake:p ninja:p pkgconf:p boost:p cli11:p cmark-gfm:p curl-winssl:p fmt:p gtest:p nlohmann-json:p
            openssl:p pcre2:p libutf8proc:p xxhash:p libjpeg-turbo:p libpng:p libwebp:p
      - run: |
          cmake --preset release -DCOPPICE_PROGRAM=OFF
          cmake --build build --target unit_tests
          ctest --preset release --exclude-regex calibration

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - name: Build, and run the tests that need no GPU
        run: |
          source scripts/setup.sh
          install_packages build test
          configure release -DCOPPICE_TESTS=ON
          build release all
          ctest --preset release --exclude-regex vulkan
      - run: build/bin/coppice doctor
      - run: scripts/package macos
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: build/packages

  swift:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: git clone --depth 1 https://github.com/microsoft/vcpkg "$RUNNER_TEMP/vcpkg"
      - run: |
          "$RUNNER_TEMP/vcpkg/bootstrap-vcpkg.sh" -disableMetrics
          VCPKG_ROOT=$RUNNER_TEMP/vcpkg scripts/xcframework
      - run: swift test
      - run: xcodebuild build -scheme Coppice -destination generic/platform=iOS

  install:
    needs: [packages, macos]
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: linux, runner: ubuntu-22.04}
          - {system: windows, runner: windows-2025}
          - {system: macos, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.system }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: The archive's command checks the machine and answers
        run: |
          python -c 'import shutil, sys; shutil.unpack_archive(sys.argv[1], "unpacked")' "$(ls coppice-*.zip coppice-*.tar.gz 2>/dev/null)"
          program=$(find unpacked -type f \( -name coppice.exe -o -path '*/bin/coppice' -o -path '*/Resources/coppice' \))
          "$program" doctor
          "$program" run smollm2:135m "What is the capital of France?" --temperature 0 </dev/null | grep Paris
      - name: The wheel answers
        run: |
          python -m pip install coppice-*.whl
          coppice --version
          python -c 'import coppice; assert "Paris" in coppice.ChatSession("smollm2:135m", temperature=0).reply("What is the capital of France?").text'

  publish:
    if: github.ref_type == 'tag'
    needs: [linux, windows, swift, install]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft coppice-*
        env:
          GH_TOKEN: ${{ github.token }}
