"""Format the status of a registered model and of its versions, for descriptions in MLflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ann_exp.datatypes.tags import ModelHealth
from ann_exp.escaping import escape_markdown
from ann_exp.monitoring.degradation import describe_verdict
from ann_exp.monitoring.job_record import JobRecord
from ann_exp.results.registry import AliasChange, VersionState, find_last_change
from ann_exp.tracking.experiment_descriptions import EXPAND_HINT
from ann_exp.tracking.markdown import format_link
from ann_exp.tracking.ui_paths import get_version_path

MAX_REASON_LENGTH = 150
MAX_INPUT_LENGTH = 40
MAX_LINKED_VERSION_COUNT = 6

# Each starts with one of the verbs by which `version_descriptions` recognizes a status line.
_STATE_PREDICATES = {
    VersionState.CHAMPION: "is the champion, the one that scoring uses",
    VersionState.HELD: "is held, and waits for a person to promote it",
    VersionState.SUPERSEDED: "was held, and a later version has been promoted",
    VersionState.REFUSED: "was refused by the gate, and is not in use",
    VersionState.ROLLED_BACK: "was rolled back, and is not in use",
    VersionState.REPLACED: "was the champion, and has been replaced",
    VersionState.BROKEN: "is broken, and cannot be used",
}


@dataclass(frozen=True, kw_only=True)
class ModelStatus:
    """What the descriptions say about the registered model `name`."""

    name: str
    health: ModelHealth
    history: Sequence[AliasChange]
    states: Mapping[int, VersionState]  # by version number, in ascending order
    evaluations: Mapping[int, JobRecord]  # the latest conclusive one, by version number
    jobs_link: str  # Markdown, or empty if the model has no jobs


def list_version_sentences(status: ModelStatus, version: int) -> list[str]:
    """Describe `version` in Markdown. The first sentence lacks its subject."""
    state = status.states[version]
    sentences = [f"{_STATE_PREDICATES[state]}."]
    if state == VersionState.CHAMPION:
        sentences.append(f"It is {status.health}.")
    change = find_last_change(status.history, version)
    if change and change.kind == "rollback":
        sentences.append(_describe_rollback(change))
        if change.from_version and change.from_version != version:
            sentences += _describe_evaluation(status, change.from_version)
    sentences += _describe_evaluation(status, version)
    return sentences


def _describe_rollback(change: AliasChange) -> str:
    source = f" from version {change.from_version}" if change.from_version else ""
    reason = change.reason
    if len(reason) > MAX_REASON_LENGTH:
        reason = f"{reason[:MAX_REASON_LENGTH]}…"
    return escape_markdown(
        f"On {change.at.partition('T')[0]}, {change.by} rolled back{source} to version "
        f'{change.to_version}: "{reason}"'
    )


def _describe_evaluation(status: ModelStatus, version: int) -> list[str]:
    job = status.evaluations.get(version)
    if not job:
        return []
    score = f" ({job.metric} {job.score.format_value()})" if job.score else ""
    sentence = (
        f"On {job.date}, an evaluation on {job.shorten_input(MAX_INPUT_LENGTH)} found version "
        f"{version} {describe_verdict(job.verdict)}{score}."
    )
    return [escape_markdown(sentence)]


def format_experiment_status(status: ModelStatus) -> str:
    """Summarize `status` in one line of plain text, followed by a paragraph of links."""
    links = [
        format_link(f"v{version} ({state})", get_version_path(status.name, version))
        for version, state in sorted(status.states.items(), reverse=True)
        if state == VersionState.CHAMPION
        or version in list(status.states)[-MAX_LINKED_VERSION_COUNT:]
    ]
    if status.jobs_link:
        links.append(status.jobs_link)
    return f"{' '.join(_list_summary_sentences(status))} {EXPAND_HINT}\n\n{' · '.join(links)}"


def _list_summary_sentences(status: ModelStatus) -> list[str]:
    """Describe the champion, a rollback that led to it, pending approvals and the last version."""
    last_change = status.history[-1] if status.history else None
    champion = last_change.to_version if last_change else None
    sentences = ["There is no champion."]
    if champion:
        sentences = [
            f"Champion v{champion} is {status.health}{_note_degradation(status, champion)}."
        ]
    latest_version = max(status.states, default=None)
    for version, state in status.states.items():
        was_just_replaced = last_change and last_change.from_version == version
        if state == VersionState.HELD:
            sentences.append(f"v{version} awaits approval.")
        elif state == VersionState.ROLLED_BACK and (was_just_replaced or version == latest_version):
            sentences.append(f"v{version} was rolled back{_note_degradation(status, version)}.")
        elif version == latest_version and version != champion:
            verb = "is" if state == VersionState.BROKEN else "was"
            sentences.append(f"v{version} {verb} {state}.")
    return sentences


def _note_degradation(status: ModelStatus, version: int) -> str:
    job = status.evaluations.get(version)
    if job and job.is_degraded:
        return f" (evaluation: {describe_verdict(job.verdict)})"
    return ""
