name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [pyproject.toml, rerank/scorers/light/**, .github/workflows/wheels.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: Build and test on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-24.04
          - os: ubuntu-24.04-arm
          - os: macos-15-intel
          - os: macos-15
          - { os: windows-2025, msys: clang64 }
          - { os: windows-11-arm, msys: clangarm64 }
    steps:
      - uses: actions/checkout@v4
      # The kernel uses the vector extensions of GCC and Clang, which Microsoft's compiler lacks.
      - if: matrix.msys
        id: msys
        uses: msys2/setup-msys2@v2
        with:
          msystem: ${{ matrix.msys }}
          pacboy: clang:p
      - if: matrix.msys
        shell: bash
        env:
          COMPILERS: ${{ steps.msys.outputs.msys2-location }}\${{ matrix.msys }}\bin
        run: |
          printf '[build_ext]\ncompiler = mingw32\ndefine = MS_WIN64\n' > "$RUNNER_TEMP/clang.cfg"
          {
            echo "DIST_EXTRA_CONFIG=$RUNNER_TEMP/clang.cfg"
            echo "CC=clang"
            echo "CXX=clang++"
          } >> "$GITHUB_ENV"
          echo "$COMPILERS" >> "$GITHUB_PATH"
      - uses: pypa/cibuildwheel@v3.2.1
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
