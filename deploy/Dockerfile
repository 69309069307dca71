FROM python:3.14-slim

RUN pip install --no-cache-dir uv==0.14.0
ENV UV_COMPILE_BYTECODE=1
WORKDIR /app
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-cache --no-install-project --extra dask --extra postgres --extra server
COPY . .
RUN uv sync --locked --no-cache --no-editable --extra dask --extra postgres --extra server

ENV PATH=/app/.venv/bin:$PATH MLFLOW_DISABLE_TELEMETRY=true
WORKDIR /tables
