"""Wrap, truncate and measure the user's column names and class labels, so that they fit a plot."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

MAX_LABEL_LENGTH = 38
MAX_WRAPPED_LABEL_COUNT = 6
MAX_WRAPPED_LINE_LENGTH = 24
MAX_WRAPPED_LINE_COUNT = 3
INCHES_PER_CHARACTER = 0.085
LABEL_PADDING_INCHES = 0.25


def shorten_label(label: str) -> str:
    """Return `label` on one line, truncated to `MAX_LABEL_LENGTH` characters."""
    return _truncate_end(" ".join(label.split()))


def shorten_labels(labels: Sequence[str], may_wrap: bool = False) -> list[str]:
    """Shorten `labels`, keeping the parts that distinguish them.

    If `may_wrap` is true, a few long labels take several lines. Otherwise long labels lose their
    common prefix and then their end, or their middle if they differ only at the end.
    """
    labels = [" ".join(label.split()) for label in labels]
    if may_wrap and len(labels) <= MAX_WRAPPED_LABEL_COUNT:
        wrapped_labels = [_wrap_label(label) for label in labels]
        if len(set(wrapped_labels)) == len(labels):
            return wrapped_labels
    if len(labels) > 1 and max(map(len, labels)) > MAX_LABEL_LENGTH:
        labels = _remove_common_words(labels)
    truncated_labels = [_truncate_end(label) for label in labels]
    return [
        truncated if truncated_labels.count(truncated) == 1 else _truncate_middle(label)
        for label, truncated in zip(labels, truncated_labels, strict=True)
    ]


def estimate_label_width(labels: Sequence[str]) -> float:
    """Estimate the width in inches of the longest line in `labels`."""
    lines = "\n".join(labels).split("\n")
    return LABEL_PADDING_INCHES + INCHES_PER_CHARACTER * max(map(cell_len, lines))


def _wrap_label(label: str) -> str:
    return textwrap.fill(
        label, MAX_WRAPPED_LINE_LENGTH, max_lines=MAX_WRAPPED_LINE_COUNT, placeholder="…"
    )


def _remove_common_words(labels: list[str]) -> list[str]:
    """Replace the whole words that all `labels` start with by an ellipsis."""
    common_prefix = labels[0]  # `os.path.commonprefix` is deprecated from Python 3.15.
    while not all(label.startswith(common_prefix) for label in labels):
        common_prefix = common_prefix[:-1]
    prefix_length = common_prefix.rfind(" ") + 1
    if not prefix_length:
        return labels
    return [f"…{label[prefix_length:]}" for label in labels]


def _truncate_end(label: str) -> str:
    if len(label) <= MAX_LABEL_LENGTH:
        return label
    return f"{label[: MAX_LABEL_LENGTH - 1]}…"


def _truncate_middle(label: str) -> str:
    half_length = MAX_LABEL_LENGTH // 2
    return f"{label[: half_length - 1]}…{label[-half_length:]}"
