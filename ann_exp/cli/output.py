"""Serialize a command's result for --json, and set the exit status that --fail-on asks for.

The JSON keys are the field names of the result types, so renaming a field changes the interface.
"""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

from typer import Exit

from ann_exp.errors import FAIL_ON_EXIT_STATUS


def report_result(result: Any, as_json: bool) -> None:
    """Print `result` if `as_json` is true, and exit if it meets a --fail-on condition.

    `result` is one result of the API or a list of them.
    """
    if as_json:
        print(json.dumps(_convert_to_json(result), indent=2, default=str))
    results = result if isinstance(result, list) else [result]
    if any(getattr(item, "failed_on", ()) for item in results):
        raise Exit(FAIL_ON_EXIT_STATUS)


def list_json_keys(record_type: Any) -> list[str]:
    """Return the JSON keys of a dataclass or a named tuple, and none for any other type.

    Fields that are marked as tables, such as the leaderboard, are left out.
    """
    if is_dataclass(record_type):
        return [field.name for field in fields(record_type) if not field.metadata.get("is_table")]
    return list(getattr(record_type, "_fields", ()))


def _convert_to_json(value: Any) -> Any:
    """Recursively turn the records in `value` into dicts, and NaN and infinity into None."""
    keys = list_json_keys(type(value))
    if keys:
        return {key: _convert_to_json(getattr(value, key)) for key in keys}
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
