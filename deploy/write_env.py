"""Generate the random secrets for docker-compose.yml, in a .env file with mode 0600."""

import os
import secrets
import sys

SECRET_VARIABLES = ("POSTGRES_PASSWORD", "MLFLOW_ADMIN_PASSWORD", "MLFLOW_SECRET_KEY")

try:
    descriptor = os.open(".env", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
except FileExistsError:
    sys.exit(".env exists, and the database may depend on its passwords, so it is left as it is.")
with os.fdopen(descriptor, "w") as file:
    file.writelines(f"{name}={secrets.token_hex(24)}\n" for name in SECRET_VARIABLES)
print("Wrote .env. The MLflow user is admin, and the password is MLFLOW_ADMIN_PASSWORD in it.")
