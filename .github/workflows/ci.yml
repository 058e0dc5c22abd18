name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - run: bash .ci/run

  # What a student does. Isolated grading needs Linux, and saved outputs have Linux's last digits.
  # Each lesson gets its own environment, and is skipped where its framework has no build.
  studying:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest, macos-15-intel]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install uv
      - run: >-
          python -m uv run --extra scientific --with nbval --with hypothesis pytest -rs --nbval-lax solutions
          tests/unit/course/environments tests/unit/test_installing.py
          tests/unit/student/test_progress.py tests/unit/student/test_restore.py
