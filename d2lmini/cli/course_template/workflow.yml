name: Course
on: [push, pull_request]
permissions:
  contents: read
jobs:
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      # d2lmini is not on PyPI. To upgrade this copy, delete it and run `d2lmini init .` again.
      - run: python -m pip install .github/d2lmini.zip
      - run: d2lmini release --check
      - run: d2lmini validate
