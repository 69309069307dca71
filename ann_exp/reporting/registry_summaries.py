"""Format the console output of the registry commands: `models`, `promote`, `rollback`, `prune`."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ann_exp.config.loading import format_settings
from ann_exp.datatypes.tags import (
    CHALLENGER,
    CHAMPION,
    DATA_HASH_TAG,
    JUDGED_AGAINST_TAG,
    REASON_TAG,
    SEARCH_RUN_TAG,
    SEED_TAG,
    TEST_SCORE_TAG_PREFIX,
    VERDICT_TAG,
    GateVerdict,
    ModelHealth,
)
from ann_exp.errors import quote_names
from ann_exp.monitoring.job_record import JobRecord
from ann_exp.reporting.text_tables import format_text_table
from ann_exp.results.registry import (
    AliasChange,
    ModelVersion,
    PrunableItem,
    PruneResult,
    RegisteredModel,
    compute_version_states,
)

MAX_EXPLAINED_VERSIONS = 5
MAX_LISTED_JOBS = 24
MAX_LISTED_DRIFTED_COLUMNS = 3
MAX_INPUT_NAME_LENGTH = 40
MAX_JOB_VERDICT_LENGTH = 200

# The tags that the version table shows, with the header and the maximum width of each column.
_TAG_COLUMNS = {
    VERDICT_TAG: ("gate", 20),
    SEED_TAG: ("seed", 10),
    DATA_HASH_TAG: ("data", 8),
    SEARCH_RUN_TAG: ("search run", 32),
}
_HEALTH_EXPLANATIONS = {
    ModelHealth.FAILING: "has a failed job that no successful one has followed",
    ModelHealth.DEGRADED: "did poorly in its latest conclusive evaluation",
    ModelHealth.DRIFTED: "met drifted data in its latest job",
    ModelHealth.HEALTHY: "shows no failure, degradation or drift in its latest jobs",
    ModelHealth.UNMONITORED: "has no scoring job or evaluation yet",
}
_PRUNABLE_KIND_LABELS = {
    "model": "models that are not registered",
    "checkpoint": "checkpoints of trials",
    "run": "runs that no version came from",
}


def describe_alias_change(name: str, change: AliasChange) -> str:
    """Describe a `change` of the champion of the model `name`."""
    previous = f"was version {change.from_version}" if change.from_version else "had none"
    return f"{name}@champion is version {change.to_version} (it {previous}). {change.reason}"


def describe_models(models: list[RegisteredModel], in_full: bool) -> str:
    """Return a table of `models`, or the details of the only one if `in_full` is true."""
    if in_full:
        (model,) = models
        return _describe_model(model)
    rows = [
        [
            "model",
            "versions",
            "champion",
            "health",
            "challenger",
            "awaiting approval",
            "champion's test scores",
        ]
    ]
    for model in models:
        rows.append(
            [
                model.name,
                str(len(model.versions)),
                str(model.aliases.get(CHAMPION, "-")),
                model.health,
                str(model.aliases.get(CHALLENGER, "-")),
                ", ".join(map(str, model.awaiting_approval)) or "-",
                _format_champion_scores(model),
            ]
        )
    return format_text_table(rows)


def describe_model_settings(settings: Mapping[str, Any]) -> str:
    """List the `settings` that the next `train` or `challenge` of a model inherits."""
    lines = [f"  {name}: {format_settings(value)}" for name, value in settings.items()]
    heading = "Settings, until revoked with --unset or --fresh:"
    return "\n".join(["", heading, *(lines or ["  none"])])


def format_uncompared_note(champion: int) -> str:
    """Say that a version's verdict is older than the promotion of the version `champion`."""
    return (
        f"The gate has not compared it with the present champion, version {champion}. "
        "`ann-exp compare` and `ann-exp evaluate --against` do."
    )


def describe_pruning(result: PruneResult) -> str:
    """Return a table of the items in `result`, grouped by search and kind, and their total size."""
    if not result.items:
        return f"{result.model} has nothing to prune."
    sizes_by_group = defaultdict(list)
    for item in result.items:
        sizes_by_group[item.search, _get_prunable_label(item)].append(item.bytes)
    rows = [["search", "what", "count", "size"]]
    for (search, label), sizes in sorted(sizes_by_group.items()):
        rows.append([search, label, str(len(sizes)), _format_byte_count(sum(sizes))])
    total_size = _format_byte_count(result.bytes)
    if result.deleted:
        summary = f"Deleted these, which freed {total_size}."
    else:
        summary = f"Deleting these would free {total_size}. Nothing was deleted: add --yes."
    return f"{format_text_table(rows)}\n{summary}"


def _describe_model(model: RegisteredModel) -> str:
    lines = [
        _describe_health(model),
        "",
        f"Versions of {model.name}:",
        _format_version_table(model),
    ]
    if len({version.tags.get(DATA_HASH_TAG) for version in model.versions}) > 1:
        lines.append(
            "Versions with different data may have been tested on different rows. The gate, below, "
            "compares them on the same rows."
        )
    for version in model.versions[-MAX_EXPLAINED_VERSIONS:]:
        if version.verdict == GateVerdict.NOT_PROMOTED:
            lines.append(f"Version {version.version} was not promoted. {version.tags[REASON_TAG]}")
    lines += ["", "Champion history:", _format_history_table(model.history)]
    if model.jobs:
        lines += ["", "Latest scoring jobs and evaluations (see --plot):"]
        lines.append(_format_job_table(model.jobs[-MAX_LISTED_JOBS:]))
    lines += _describe_pending_approvals(model)
    return "\n".join(lines)


def _describe_health(model: RegisteredModel) -> str:
    if CHAMPION not in model.aliases:
        return f"Health: {model.health}. There is no champion."
    champion = f"The champion, version {model.aliases[CHAMPION]},"
    return f"Health: {model.health}. {champion} {_HEALTH_EXPLANATIONS[model.health]}."


def _format_version_table(model: RegisteredModel) -> str:
    states = compute_version_states(model.versions, model.history)
    tag_headers = [header for header, _ in _TAG_COLUMNS.values()]
    rows = [
        ["version", "alias", "state", "created (UTC)", "test scores, 95% intervals", *tag_headers]
    ]
    for version in model.versions:
        aliases = [
            f"@{alias}" for alias, number in model.aliases.items() if number == version.version
        ]
        rows.append(
            [
                str(version.version),
                " ".join(aliases),
                states.get(version.version, ""),
                _format_time(version.created),
                _format_test_scores(version),
                *(version.tags.get(tag, "")[:width] for tag, (_, width) in _TAG_COLUMNS.items()),
            ]
        )
    return format_text_table(rows)


def _format_history_table(history: Sequence[AliasChange]) -> str:
    if not history:
        return "  none"
    rows = [
        [
            _format_time(change.at, "%Y-%m-%d %H:%M:%S"),
            change.by,
            change.kind,
            f"{change.from_version or '-'} -> {change.to_version or '-'}",
            change.reason,
        ]
        for change in history
    ]
    return format_text_table(rows)


def _format_job_table(jobs: Sequence[JobRecord]) -> str:
    header = ["when (UTC)", "job", "version", "input", "rows", "drift", "score", "verdict"]
    rows = [
        [
            _format_time(job.at),
            job.kind,
            str(job.version),
            job.shorten_input(MAX_INPUT_NAME_LENGTH),
            "" if job.rows is None else f"{job.rows:,}",
            quote_names(job.drifted, MAX_LISTED_DRIFTED_COLUMNS),
            f"{job.metric} {job.score}" if job.score else "",
            job.verdict[:MAX_JOB_VERDICT_LENGTH],
        ]
        for job in jobs
    ]
    return format_text_table([header, *rows])


def _describe_pending_approvals(model: RegisteredModel) -> list[str]:
    """Describe each held version of `model` that awaits approval."""
    return [
        _describe_pending_approval(model, version)
        for version in model.versions
        if version.version in model.awaiting_approval
    ]


def _describe_pending_approval(model: RegisteredModel, version: ModelVersion) -> str:
    lines = [f"\nVersion {version.version} waits for approval. {version.tags[REASON_TAG]}"]
    champion = model.aliases.get(CHAMPION)
    if champion and version.tags.get(JUDGED_AGAINST_TAG) != str(champion):
        lines.append(f"  {format_uncompared_note(champion)}")
    lines += [
        f"  Its report is among the artifacts of run {version.tags.get(SEARCH_RUN_TAG)}. "
        "To approve it:",
        f'  ann-exp promote {shlex.quote(model.name)} {version.version} --reason "..."',
    ]
    return "\n".join(lines)


def _format_test_scores(version: ModelVersion) -> str:
    return ", ".join(
        f"{tag.removeprefix(TEST_SCORE_TAG_PREFIX)} {value}"
        for tag, value in sorted(version.tags.items())
        if tag.startswith(TEST_SCORE_TAG_PREFIX)
    )


def _format_champion_scores(model: RegisteredModel) -> str:
    for version in model.versions:
        if version.version == model.aliases.get(CHAMPION):
            return _format_test_scores(version)
    return ""


def _get_prunable_label(item: PrunableItem) -> str:
    return f"version {item.id}" if item.kind == "version" else _PRUNABLE_KIND_LABELS[item.kind]


def _format_time(iso_timestamp: str, time_format: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(iso_timestamp).strftime(time_format)


def _format_byte_count(byte_count: int) -> str:
    if byte_count >= 1e5:
        return f"{byte_count / 1e6:,.1f} MB"
    return f"{byte_count / 1e3:.0f} kB"
