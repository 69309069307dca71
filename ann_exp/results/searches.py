"""The record that `runs` returns for each search. Its field names are the keys of `--json`."""

from dataclasses import dataclass

from ann_exp.evaluation.metrics import MetricEstimates


@dataclass(frozen=True, kw_only=True)
class SearchSummary:
    """One search of a model. The scores are empty until it has finished."""

    run_id: str  # of its parent run
    run_name: str | None  # None unless a user named it
    description: str  # the user's
    tags: dict[str, str]  # the user's
    started: str  # an ISO 8601 timestamp in UTC
    status: str  # MLflow's run status, such as "FINISHED"
    data: str | None  # the name of its table, which releases up to 0.3.0 did not log
    data_hash: str | None
    params: dict[str, str]
    metric: str | None
    cv: dict[str, float]  # the winner's cross-validation scores
    test: MetricEstimates  # the winner's holdout scores
    version: int | None  # the version that holds the winner
    aliases: list[str]  # of that version
