"""User-facing exceptions, credential redaction, and helpers that format error messages.

Each logged model carries a copy of this module, so it imports only the standard library.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches

FAIL_ON_EXIT_STATUS = 3  # The command completed, but a condition of --fail-on is met.
_MAX_QUOTED_NAME_LENGTH = 80

# Oracle's `user/password@`, for a verbose pattern. It also has the shape of a relative path, so a
# database host must follow. The bounds keep a search linear in the length of the text.
ORACLE_LOGIN_PATTERN = r"""
    \w [\w$\#]{0,127} [/\\] (?: "[^"\n]{1,128}" | \S{1,128} ) @
    (?= [/\\]{1,2} [\w\[] | tcps?: | \( \s{0,8} (?:description|address)
        | \[ [\da-f]{0,4} : | \d{1,3} (?:\.\d{1,3}){3} (?!\.?[\w-])
        | [a-z] [\w.-]{0,252} : \d{2,5} (?!\.?[\w-])
    )
"""

_CREDENTIALS_PATTERN = re.compile(
    rf"""(?<![^\s'"(=]) {ORACLE_LOGIN_PATTERN} |"""
    r"""
    # `user:password@` of a URL. `Path` turns its `//` into one slash or one backslash.
    (?: (?<=\w://) | (?<=\w:[/\\]) ) [^\s/\\:\[]* :
        (?: (?!\d+\b) (?:(?!://).)* @ | \S* @ )  # a port number ends the search at a space
    # The same without a scheme, and the login of an Oracle JDBC URL.
    | (?<![^\s'"(]) (?!jdbc:) [\w.-]+ : (?![/\\]) \S+ @ (?=[\w\[])
    | (?<=jdbc:oracle:thin:) \S+ @ | (?<=jdbc:oracle:oci:) \S+ @
    # A token in place of the login.
    | (?: (?<=http://) | (?<=https://) ) [^\s/]+ @
    # A URL's query parameter, and the parameters after it, since the value may hold `&`.
    | [?&] [\w-]* (?:pass|pwd|token|secret|signature|sig|credential|key|odbc_connect) = \S+
    | [?&] [\w-]* (?:password|passwd) \w* = \S+
    # A property of an ODBC or JDBC string, whose value may be in braces or quotes.
    | (?: ;\s* \w* (?:password|pwd|token|secret|key) | \b (?:password|pwd) (?=\s*=\S*;) ) \s*=\s*
        (?: \{ (?:\}\}|[^}])* \} | "[^"]*" | '[^']*' | [^;\n]* )
    # A keyword of a libpq DSN. `--missing password=VALUE` is an option for a column.
    | (?<!--missing\ ) (?<!--kind\ ) \b (?:(?:ssl|pg)?password|passwd|pwd) \s*=\s*
        (?: \\?' .* ' \S* | (?:\\.|\S)+ )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def redact_credentials(text: str, passwords: Iterable[str | None] = ()) -> str:
    """Return `text` without the passwords and tokens of its URLs and connection strings.

    `passwords` are known values to mask too, for text from a library that may quote them bare.
    """
    text = _CREDENTIALS_PATTERN.sub("", text)
    for password in filter(None, passwords):
        text = text.replace(password, "***")
    return text


class AnnExpError(Exception):
    """Base class of the errors that are shown without a traceback. `message` is redacted."""

    exit_status = 1

    def __init__(self, message: object = "") -> None:
        super().__init__(redact_credentials(str(message)))


class InputError(AnnExpError, ValueError):
    """An input file, option or name is invalid."""

    exit_status = 2


class NewerFormatError(AnnExpError):
    """A stored artifact has the format of a later release. It is never skipped or overwritten."""


class CorruptArtifactError(AnnExpError):
    """A stored artifact is missing or unreadable."""


def quote_names(names: Iterable[object], max_count: int = 12) -> str:
    """Join the first `max_count` of `names` in quotes, and give the count of the remainder."""
    quoted_names = [repr(str(name)[:_MAX_QUOTED_NAME_LENGTH]) for name in names]
    text = ", ".join(quoted_names[:max_count])
    if len(quoted_names) > max_count:
        text += f" and {len(quoted_names) - max_count:,} more"
    return text


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a "did you mean" suffix for `name`, or "" if none of `known_names` is similar."""
    names_by_key = {known_name.casefold(): known_name for known_name in known_names}
    matches = get_close_matches(name.casefold(), names_by_key, n=1)
    if not matches:
        return ""
    return f" (did you mean {names_by_key[matches[0]]!r}?)"


# The distribution that provides each module, where their names differ.
_DISTRIBUTIONS = {
    "MySQLdb": "mysqlclient",
    "azure": "azure-storage-blob azure-identity",
    "azure.identity": "azure-identity",
    "azure.storage.filedatalake": "azure-storage-file-datalake",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "mysql": "mysql-connector-python",
    "psycopg": "psycopg[binary]",
    "psycopg2": "psycopg2-binary",
}


def format_install_hint(error: ModuleNotFoundError) -> str:
    """Return the `pip install` command for the module that `error` names."""
    module = error.name or ""
    package = module.partition(".")[0]
    distributions = _DISTRIBUTIONS.get(module) or _DISTRIBUTIONS.get(package, package)
    arguments = " ".join(f'"{name}"' for name in distributions.split())
    return f"Install it with: pip install {arguments}"


def pluralize(count: int, singular: str, plural: str | None = None) -> str:
    """Return `count` and its noun, such as "1 row" or "1,200 rows".

    `plural` defaults to `singular` with an "s".
    """
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"
