"""Maintain ann-exp's section of an experiment's description, and preserve the text around it.

The section starts with one line of plain text: the UI collapses a description to its first line,
and the list of experiments shows it unrendered. Unlike a saved view, it survives a reload.
"""

import re
from collections.abc import Sequence

from ann_exp.datatypes.tags import DESCRIPTION_TAG, MAX_TAG_LENGTH
from ann_exp.tracking.store import Store

# Stored descriptions hold these markers, so they must not change.
_START_MARKER = "ann-exp: "
_END_MARKER = "(ann-exp rewrites this section. Text above and below it is yours.)"
RANKING_MARKER = "Latest finished search: "
_SECTION_PATTERN = re.compile(
    rf"^{_START_MARKER}(?P<status>(?:(?!^{_START_MARKER}).)*?)"
    rf"(?P<ranking>^{RANKING_MARKER}.*?)?{re.escape(_END_MARKER)}",
    re.DOTALL | re.MULTILINE,
)
# The descriptions that releases up to 0.3.0 wrote.
_FORMER_DESCRIPTIONS = (
    "The saved view Leaderboard ranks the latest search; a star marks the champion if it is "
    "from that search. If a reload hides the scores, pick that view again at the top right.",
    "Scoring jobs and evaluations of the model of this name.",
)
EXPAND_HINT = "Expand for details and links."


def update_experiment_description(
    store: Store, experiment_id: str, *, status: str | None = None, ranking: str | None = None
) -> None:
    """Replace the `status` and the `ranking` of the section. A part that is None is kept.

    `ranking` must start with `RANKING_MARKER`.
    """
    with store.lease.get_file_lock("descriptions"):
        old_description = store.client.get_experiment(experiment_id).tags.get(DESCRIPTION_TAG, "")
        description = replace_section(old_description, status=status, ranking=ranking)
        if description != old_description:
            store.client.set_experiment_tag(experiment_id, DESCRIPTION_TAG, description)


def replace_section(description: str, *, status: str | None, ranking: str | None) -> str:
    """Return `description` with the new parts, as far as they fit beside the user's text."""
    text_above = description
    text_below = ""
    if match := _SECTION_PATTERN.search(description):
        text_above = description[: match.start()]
        text_below = description[match.end() :]
        status = status or match["status"]
        ranking = ranking or match["ranking"]
    else:
        for former_description in _FORMER_DESCRIPTIONS:
            text_above = text_above.replace(former_description, "")
    status = _START_MARKER + (status or EXPAND_HINT)
    first_line = status.partition("\n")[0]
    for parts in ([status, ranking or ""], [status], [first_line]):
        new_description = _join_paragraphs([text_above, *parts, _END_MARKER, text_below])
        if len(new_description) <= MAX_TAG_LENGTH:
            return new_description
    return _join_paragraphs([text_above, text_below])


def _join_paragraphs(paragraphs: Sequence[str]) -> str:
    return "\n\n".join(paragraph.strip("\r\n") for paragraph in paragraphs if paragraph.strip())
