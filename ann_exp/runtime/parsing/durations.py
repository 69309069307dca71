"""Parse durations and times of day as seconds, with vectorized regular expressions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import match_pattern

_NUMBER = r"\d+(?:\.\d+)?"
# Both patterns have the same named groups. The first matches `1:10:24` and `4:03 pm`.
_CLOCK_PATTERN = (
    r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>am|pm)?$"
)
# This one matches `17h 50m` and the ISO 8601 form `pt17h50m`.
_UNIT_SUFFIX_PATTERN = (
    rf"^(?P<sign>-?)p?(?:(?P<days>{_NUMBER}) ?d(?:ays?)?,? ?)?t?"
    rf"(?:(?P<hours>{_NUMBER}) ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:(?P<minutes>{_NUMBER}) ?m(?:in(?:ute)?s?)?,? ?)?"
    rf"(?:(?P<seconds>{_NUMBER}) ?s(?:ec(?:ond)?s?)?)?(?P<meridiem>)$"
)


def parse_durations(texts: pa.Array) -> np.ndarray:
    """Return the lower-case `texts` in seconds, with NaN for those that are not durations."""
    durations = np.full(len(texts), np.nan)
    for pattern in (_CLOCK_PATTERN, _UNIT_SUFFIX_PATTERN):
        is_match = match_pattern(texts, pattern) & match_pattern(texts, r"\d")
        groups = pc.extract_regex(texts.filter(is_match), pattern)
        days, hours, minutes, seconds = (
            _parse_component(groups.field(name)) for name in ("days", "hours", "minutes", "seconds")
        )
        meridiem = np.asarray(groups.field("meridiem"))
        hours = np.where(meridiem == "", hours, hours % 12 + np.where(meridiem == "pm", 12, 0))
        total_seconds = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        is_negative = np.asarray(groups.field("sign")) == "-"
        durations[is_match] = np.where(is_negative, -total_seconds, total_seconds)
    return durations


def _parse_component(texts: pa.Array) -> np.ndarray:
    """Return the regex captures `texts` as floats, with 0 for an empty capture."""
    return np.asarray(pc.replace_substring_regex(texts, "^$", "0").cast(pa.float64()))
