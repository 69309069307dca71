"""Summarize a model's searches from one query for their parent runs, and without artifacts."""

from collections.abc import Mapping
from typing import Any

from ann_exp.datatypes.tags import DATA_HASH_TAG
from ann_exp.results.registry import ModelVersion
from ann_exp.results.searches import SearchSummary
from ann_exp.tracking.registry.versions import list_versions
from ann_exp.tracking.runs import format_timestamp, parse_logged_scores
from ann_exp.tracking.searches.search_labels import select_user_tags
from ann_exp.tracking.searches.search_references import (
    find_aliases,
    is_version_of_search,
    list_search_runs,
)
from ann_exp.tracking.searches.search_tags import (
    CONTINUED_IN_TAG,
    MODEL_VERSION_TAG,
    RUN_NAME_TAG,
    USER_DESCRIPTION_TAG,
)
from ann_exp.tracking.store import Store


def list_search_summaries(store: Store, name: str) -> list[SearchSummary]:
    """Return the searches of `name`, oldest first. One that was resumed is listed once."""
    runs = list_search_runs(store, name)
    if not runs:
        return []
    versions = {str(version.version): version for version in list_versions(store, name)}
    aliases = find_aliases(store, name)
    return [
        _summarize_search(run, versions, aliases)
        for run in reversed(runs)
        if CONTINUED_IN_TAG not in run.data.tags
    ]


def _summarize_search(
    run: Any, versions: Mapping[str, ModelVersion], aliases: Mapping[str, int]
) -> SearchSummary:
    tags = run.data.tags
    params = run.data.params
    version = versions.get(tags.get(MODEL_VERSION_TAG, ""))
    number = version.version if version and is_version_of_search(version, run) else None
    return SearchSummary(
        run_id=run.info.run_id,
        run_name=run.info.run_name if RUN_NAME_TAG in tags else None,
        description=tags.get(USER_DESCRIPTION_TAG, ""),
        tags=select_user_tags(tags),
        started=format_timestamp(run.info.start_time),
        status=run.info.status,
        data=params.get("data"),
        data_hash=tags.get(DATA_HASH_TAG),
        params=dict(sorted(params.items())),
        metric=params.get("metric"),
        cv={
            name.removeprefix("cv_"): value
            for name, value in run.data.metrics.items()
            if name.startswith("cv_")
        },
        test=parse_logged_scores(run.data.metrics, "test"),
        version=number,
        aliases=sorted(alias for alias, aliased in aliases.items() if aliased == number),
    )
