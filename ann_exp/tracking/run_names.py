"""Run names that start with the run's essentials: its version, its verdict and its score.

After a reload, the MLflow UI drops a saved view's columns, and shows about 23 characters of a name.
"""

import math
import re

from ann_exp.monitoring.job_record import JobRecord
from ann_exp.results.registry import VersionState

SIGNIFICANT_DIGIT_COUNT = 4
MAX_INPUT_SUFFIX_LENGTH = 9

_CHAMPION_MARKER = "★ "
# The prefix of `format_version_run_name`, and the suffixes of releases up to 0.3.0.
_VERSION_DECORATIONS = re.compile(
    rf"^({_CHAMPION_MARKER})?(v\d+( ({'|'.join(VersionState)}))? · )?"
    r"| \((version \d+|won a shorter search)\)$"
)


def round_score(value: float) -> float:
    """Round `value` for display, to `SIGNIFICANT_DIGIT_COUNT` digits or else to an integer."""
    return round(value, _count_decimals(value))


def format_score(value: float) -> str:
    """Format `value` with the digits of `round_score`."""
    return f"{value:,.{_count_decimals(value)}f}"


def _count_decimals(value: float) -> int:
    if value == 0 or not math.isfinite(value):
        return 0
    return max(SIGNIFICANT_DIGIT_COUNT - 1 - math.floor(math.log10(abs(value))), 0)


def format_scored_run_name(name: str, score: float | None) -> str:
    """Return the run name `name` after its cross-validated `score`, if it has a finite one."""
    if score is None or not math.isfinite(score):
        return name
    return f"{format_score(score)} {name}"


def format_version_run_name(name: str, version: int, state: VersionState | None) -> str:
    """Return the run name `name` after its `version` and `state`, which replace earlier ones."""
    prefix = f"v{version}"
    if state == VersionState.CHAMPION:
        prefix = _CHAMPION_MARKER + prefix
    elif state:
        prefix += f" {state}"
    return f"{prefix} · {_VERSION_DECORATIONS.sub('', name)}"


def format_job_run_name(job: JobRecord) -> str:
    """Return the input, outcome, score, date, kind and version of `job` as its run's name."""
    parts = [_abbreviate_input(job.input), job.outcome]
    if job.score:
        parts.append(job.score.format_value())
    return f"{' '.join(parts)} · {job.date} {job.kind} v{job.version}"


def _abbreviate_input(name: str) -> str:
    """Return the last words of `name` before its extensions, where exports' names differ."""
    stem = re.sub(r"(?<=.)(\.[A-Za-z]\w{1,6}){1,2}$", "", name)
    if len(stem) <= MAX_INPUT_SUFFIX_LENGTH:
        return stem
    suffix = stem[-MAX_INPUT_SUFFIX_LENGTH - 1 :]
    last_words = re.search(r"[\W_](.{4,})", suffix)
    return last_words[1] if last_words else f"…{suffix[2:]}"
