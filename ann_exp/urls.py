"""Detect and redact URLs and connection strings, and keep them out of command lines."""

import os
import re

from ann_exp.errors import ORACLE_LOGIN_PATTERN, redact_credentials

PASSWORD_VARIABLE = "ANN_EXP_DATABASE_PASSWORD"
_ARGUMENT_VARIABLE_PREFIX = "ANN_EXP_ARGUMENT_"

_CONNECTION_STRING_PATTERN = re.compile(
    r"""\s* (?:
        [\w+]{2,} :// | jdbc:
        | (?:host|hostaddr|port|dbname|user|password|service|sslmode) \s*= .* \s \w+ \s*=  # libpq
        | (?:driver|dsn|server|data\ source|provider|database|uid|pwd) \s*= .* ; [\w\ ]+ =  # ODBC
    )"""
    rf"| \s* {ORACLE_LOGIN_PATTERN}",
    re.IGNORECASE | re.VERBOSE,
)


def is_url(value: object) -> bool:
    """Return whether `value` is a URL, or a JDBC, libpq, ODBC or Oracle connection string."""
    return isinstance(value, str) and bool(_CONNECTION_STRING_PATTERN.match(value))


def redact_url(url: str) -> str:
    """Remove the credentials from `url`, and also its user name and query string, if any."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", redact_credentials(url.strip()))


def export_argument(value: str) -> str:
    """Put `value` in a new environment variable, and return its name to pass in place of `value`.

    `mlflow run` prints the command that it runs. That command calls `resolve_argument`.
    """
    variable_count = sum(name.startswith(_ARGUMENT_VARIABLE_PREFIX) for name in os.environ)
    variable = f"{_ARGUMENT_VARIABLE_PREFIX}{variable_count}"
    os.environ[variable] = value
    return variable


def resolve_argument(argument: str) -> str:
    """Return the value that `export_argument` replaced with `argument`, or else `argument`."""
    if argument.startswith(_ARGUMENT_VARIABLE_PREFIX):
        return os.environ.get(argument, argument)
    return argument
