name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          # The project runs on 3.14, and its models must also score on 3.15.
          python-version: |
            3.14
            3.15
      - run: bash .ci/run

  # Trains and scores as a user would. These runners are Apple silicon and x86-64.
  main-job:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    env:
      MLFLOW_DISABLE_TELEMETRY: "true"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: python -m pip install uv
      - run: uv sync --locked --compile-bytecode
      - run: uv run mlflow run . -P dataset=diabetes
      - run: uv run ann-exp predict diabetes experiments/diabetes.csv --output scored.csv
      - run: uv run python -c "import pandas; assert len(pandas.read_csv('scored.csv')) == 768"
