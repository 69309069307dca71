# A team's MLflow server. First run `python deploy/write_env.py`; docs/teams.md has the rest.
name: ann-exp

# The `mlflow` service builds this image, from the checkout as it is, and the others use it.
x-image: &image
  image: ann-exp:checkout
  pull_policy: never
  init: true

x-tables: &tables
  type: bind
  source: ${TABLES:-./tables}
  target: /tables
  bind: {create_host_path: true}

services:
  postgres:
    image: postgres:17.5
    restart: unless-stopped
    environment:
      POSTGRES_DB: mlflow
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python deploy/write_env.py}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 12

  mlflow:
    <<: *image
    build: {context: ., dockerfile: deploy/Dockerfile}
    pull_policy: build
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    command:
      - mlflow
      - server
      - --app-name=basic-auth
      - --backend-store-uri=postgresql+psycopg2:///mlflow
      - --artifacts-destination=/artifacts
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*,${PUBLIC_HOST:-localhost}
      - --cors-allowed-origins=https://${PUBLIC_HOST:-localhost}
    environment:
      # The driver reads these itself, which keeps the password out of addresses and logs.
      PGHOST: postgres
      PGUSER: mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_AUTH_CONFIG_PATH: /app/deploy/auth.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?run python deploy/write_env.py}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: [artifacts:/artifacts]
    healthcheck:
      test: [CMD, python, /app/deploy/healthcheck.py, "5000", "mlflow:5000"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  # docker compose run --rm ann-exp train diabetes
  ann-exp:
    <<: *image
    profiles: [commands]
    depends_on:
      mlflow: {condition: service_healthy}
    entrypoint: [ann-exp]
    command: [--help]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: ${MLFLOW_TRACKING_USERNAME:-admin}
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:-${MLFLOW_ADMIN_PASSWORD}}
      ANN_EXP_DATABASE_PASSWORD: ${ANN_EXP_DATABASE_PASSWORD:-}
    # `home` keeps the locks that tell a crashed search from a live one, and the caches.
    volumes: [*tables, home:/root]

  # Dask runs any code that it is sent, so its ports are not published.
  scheduler:
    <<: *image
    profiles: [dask]
    command: [dask, scheduler, --port=8786, --no-dashboard]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('scheduler', 8786))"]
      interval: 10s

  worker:
    <<: *image
    profiles: [dask]
    depends_on:
      scheduler: {condition: service_healthy}
    command: [dask, worker, "tcp://scheduler:8786", --no-dashboard]
    volumes: [*tables]

volumes:
  database:
  artifacts:
  home:
