"""Validate the labels of a search: its run name, its description and the user's tags."""

import re
from typing import Annotated

from pydantic import AfterValidator

MAX_RUN_NAME_LENGTH = 100
MAX_TAG_KEY_LENGTH = 100
MAX_LABEL_TEXT_LENGTH = 1_000  # of a description, and of a tag's value

# The tags that ann-exp or MLflow sets on a search's parent run or on a model version.
_RESERVED_TAG_PREFIXES = ("mlflow.", "version.", "test_")
_RESERVED_TAG_KEYS = frozenset(
    {
        "awaiting_approval",
        "command",
        "concerns",
        "continued_in",
        "data_hash",
        "difference",
        "error",
        "health",
        "judged_against",
        "model_version",
        "outside",
        "reason",
        "refit",
        "role",
        "run_name",
        "search",
        "search_run_id",
        "seed",
        "verdict",
        "win_share",
        "winner",
    }
)
# A reference of one of these forms means a version, an alias or a run ID.
_RESERVED_RUN_NAME = re.compile(r"v?[0-9]{1,9}|@.*|champion|challenger|latest|[0-9a-f]{32}")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def is_reserved_tag(key: str) -> bool:
    """Return whether `key` is an internal tag. Some databases compare keys without case."""
    key = key.lower()
    return key in _RESERVED_TAG_KEYS or key.startswith(_RESERVED_TAG_PREFIXES)


def _check_run_name(run_name: str) -> str:
    run_name = run_name.strip()
    if not 0 < len(run_name) <= MAX_RUN_NAME_LENGTH or _CONTROL_CHARACTER.search(run_name):
        raise ValueError(f"use one line of 1 to {MAX_RUN_NAME_LENGTH} characters")
    if _RESERVED_RUN_NAME.fullmatch(run_name):
        raise ValueError(
            f"{run_name!r} would be read as a version number, an alias or a run ID. "
            "Choose another name"
        )
    return run_name


def _check_text(text: str) -> str:
    if len(text) > MAX_LABEL_TEXT_LENGTH:
        raise ValueError(f"use up to {MAX_LABEL_TEXT_LENGTH:,} characters, not {len(text):,}")
    if _CONTROL_CHARACTER.search("".join(text.split())):
        raise ValueError("use text without control characters")
    return text


def _check_tag_keys(tags: dict[str, str]) -> dict[str, str]:
    for key in tags:
        if not re.fullmatch(r"\w[\w.-]*", key) or len(key) > MAX_TAG_KEY_LENGTH:
            raise ValueError(
                f"{key!r} cannot be a key: use up to {MAX_TAG_KEY_LENGTH} letters, digits and "
                "underscores, and after the first also . and -"
            )
        if is_reserved_tag(key):
            raise ValueError(f"the key {key!r} is reserved for ann-exp or MLflow. Choose another")
    return tags


RunName = Annotated[str, AfterValidator(_check_run_name)]
LabelText = Annotated[str, AfterValidator(_check_text)]
UserTags = Annotated[dict[str, LabelText], AfterValidator(_check_tag_keys)]
