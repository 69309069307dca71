"""Container health check for the MLflow tracking server. Usage: healthcheck.py PORT HOST_NAME

/health succeeds even when the server rejects the Host header that clients send, so this script
calls the REST API with HOST_NAME.
"""

import os
import sys
from http import HTTPStatus

import requests

port, host_name = sys.argv[1:]
response = requests.get(
    f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=1",
    headers={"Host": host_name},
    auth=("admin", os.environ["MLFLOW_AUTH_ADMIN_PASSWORD"]),
    timeout=8,
)
# UNAUTHORIZED means that the admin has changed the password. The host name was accepted.
if response.status_code not in (HTTPStatus.OK, HTTPStatus.UNAUTHORIZED):
    sys.exit(f"The server returned HTTP status {response.status_code}.")
