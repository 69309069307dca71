"""Resolve a user's reference to a search: a version number, an alias, a run name or a run ID."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ann_exp.datatypes.tags import DIGEST_TAG, PARENT_TAG, ROLE_TAG, SEARCH_RUN_TAG, RunRole
from ann_exp.errors import InputError, quote_names, suggest_name
from ann_exp.results.registry import ModelVersion
from ann_exp.tracking.registry.versions import (
    MAX_LISTED_MODELS,
    find_latest_version,
    find_version,
    list_model_names,
    normalize_model_name,
)
from ann_exp.tracking.runs import get_scoring_experiment_name
from ann_exp.tracking.searches.search_tags import (
    MODEL_VERSION_TAG,
    RUN_NAME_TAG,
    WINNER_MODEL_TAG,
    WINNER_RUN_TAG,
)
from ann_exp.tracking.store import Store, fetch_all_pages, list_managed_experiments
from ann_exp.tracking.store_errors import (
    INVALID_PARAMETER_CODE,
    NOT_FOUND_CODE,
    suppress_mlflow_errors,
)

MIN_RUN_ID_PREFIX_LENGTH = 8
MAX_LISTED_SEARCHES = 20
_RUN_ID_LENGTH = 32


@dataclass(frozen=True, kw_only=True)
class SearchReference:
    """The search that a reference names.

    Attributes:
        run_id: The ID of its parent run, or of the `challenge` run of an external model.
        display_name: Its run name if it has one, or else `version N`, or else the start of its ID.
        version: The version that holds its winner, or None if there is none.
        run: MLflow's entity for `run_id`, or None if the run of `version` no longer exists.
    """

    run_id: str
    display_name: str
    version: ModelVersion | None
    run: Any

    @property
    def winner_model_id(self) -> str | None:
        """The ID of the winner's logged model. None if unfinished, or logged up to 0.3.0."""
        return self.run.data.tags.get(WINNER_MODEL_TAG) if self.run else None

    @property
    def winner_run_id(self) -> str | None:
        """The ID of the child run that logged `winner_model_id`."""
        return self.run.data.tags.get(WINNER_RUN_TAG) if self.run else None


def resolve_search_reference(store: Store, name: str, ref: str | int) -> SearchReference:
    """Return the search of the model `name` that `ref` names, or raise `InputError`.

    `ref` is a version number, an alias with or without `@`, `latest`, a run name, or a run ID or
    its first `MIN_RUN_ID_PREFIX_LENGTH` characters. The registered model need not exist.
    """
    name = normalize_model_name(name)
    ref = str(ref).strip()
    version = _find_referenced_version(store, name, ref)
    runs = _find_referenced_runs(store, name, ref, match_id=version is None)
    if version and runs:
        raise InputError(
            f"{ref!r} is both version {version.version} of {name!r} and the name of a search. "
            f"Use the version number, or the run ID {runs[0].info.run_id}."
        )
    if version:
        return make_version_reference(store, version)
    if not runs:
        raise _build_unknown_reference_error(store, name, ref)
    runs = _prefer_finished_runs(runs)
    if _are_different_searches(runs):
        run_ids = quote_names([run.info.run_id for run in runs], MAX_LISTED_SEARCHES)
        raise InputError(
            f"{ref!r} names {len(runs)} searches of {name!r}. Use one of their run IDs, which are, "
            f"newest first, {run_ids}."
        )
    run = runs[0]
    return _make_reference(run.info.run_id, run, find_search_version(store, name, run))


def is_run_name_ambiguous(store: Store, name: str, run_name: str) -> bool:
    """Return whether several searches of the model `name` are called `run_name`."""
    runs = _find_referenced_runs(store, name, run_name, match_id=False)
    return _are_different_searches(_prefer_finished_runs(runs))


def _prefer_finished_runs(runs: list[Any]) -> list[Any]:
    """Leave out failed attempts, so that they do not make the name of their retry ambiguous."""
    return [run for run in runs if run.info.status == "FINISHED"] or runs


def _are_different_searches(runs: Sequence[Any]) -> bool:
    # `mlflow run` creates a parent run each time, also when it repeats a search.
    return len({run.data.tags.get(DIGEST_TAG, run.info.run_id) for run in runs}) > 1


def find_search_version(store: Store, name: str, run: Any) -> ModelVersion | None:
    """Return the version of `name` that holds the winner of the parent run `run`, if it exists."""
    number = run.data.tags.get(MODEL_VERSION_TAG, "")
    version = find_version(store, name, int(number)) if number.isdecimal() else None
    return version if version and is_version_of_search(version, run) else None


def make_version_reference(store: Store, version: ModelVersion) -> SearchReference:
    """Return the search that registered `version`."""
    run_id = version.tags.get(SEARCH_RUN_TAG, version.run_id)
    return _make_reference(run_id, _find_run(store, run_id), version)


def is_version_of_search(version: ModelVersion, run: Any) -> bool:
    """Return whether `version` holds the winner of the search whose parent run is `run`.

    The run's version number is not enough, since a deleted model's numbers are used again.
    """
    if version.tags.get(SEARCH_RUN_TAG) == run.info.run_id:
        return True
    return DIGEST_TAG in version.tags and version.tags[DIGEST_TAG] == run.data.tags.get(DIGEST_TAG)


def list_search_runs(store: Store, name: str, condition: str = "") -> Sequence[Any]:
    """Return the parent runs of the searches of `name` that meet `condition`, newest first."""
    experiment = store.client.get_experiment_by_name(name)
    if not experiment or experiment.lifecycle_stage != "active":
        return []
    query = f"tags.{ROLE_TAG} = '{RunRole.SEARCH}'"
    if condition:
        query += f" AND {condition}"
    return fetch_all_pages(store.client.search_runs, [experiment.experiment_id], query)


def check_model_name(store: Store, name: str) -> None:
    """Raise `InputError` unless `name` is a registered model, or an experiment with searches."""
    if is_model_registered(store, name) or list_search_runs(store, name):
        return
    experiment_names = {experiment.name for experiment in list_managed_experiments(store.client)}
    experiment_names -= set(map(get_scoring_experiment_name, [name, *experiment_names]))
    names = sorted(experiment_names.union(list_model_names(store)) - {name})
    hint = "Train one first."
    if names:
        hint = f"The models are {quote_names(names, MAX_LISTED_MODELS)}."
    raise InputError(f"There is no model {name!r}{suggest_name(name, names)}. {hint}")


def is_model_registered(store: Store, name: str) -> bool:
    with suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE):
        store.client.get_registered_model(name)
        return True
    return False


def find_aliases(store: Store, name: str) -> dict[str, int]:
    """Return the version number of each alias of `name`, and none if it is not registered."""
    with suppress_mlflow_errors(NOT_FOUND_CODE):
        aliases = store.client.get_registered_model(name).aliases
        return {alias: int(number) for alias, number in aliases.items()}
    return {}


def _make_reference(run_id: str, run: Any, version: ModelVersion | None) -> SearchReference:
    if run and RUN_NAME_TAG in run.data.tags:
        display_name = run.info.run_name  # A user may have renamed it in the MLflow UI.
    elif version:
        display_name = f"version {version.version}"
    else:
        display_name = run_id[:MIN_RUN_ID_PREFIX_LENGTH]
    return SearchReference(run_id=run_id, display_name=display_name, version=version, run=run)


def _find_referenced_version(store: Store, name: str, ref: str) -> ModelVersion | None:
    with suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE):
        aliases = store.client.get_registered_model(name).aliases
        if re.fullmatch(r"v?[0-9]{1,9}", ref):
            return find_version(store, name, int(ref.removeprefix("v")))
        alias = ref.removeprefix("@")
        if alias == "latest":
            return find_latest_version(store, name)
        if alias in aliases:
            return find_version(store, name, int(aliases[alias]))
    return None


def _find_referenced_runs(store: Store, name: str, ref: str, *, match_id: bool) -> list[Any]:
    """Return the parent runs whose name is `ref` or else, if `match_id`, whose ID starts so."""
    if not ref:
        return []
    if re.fullmatch(f"[0-9a-f]{{{_RUN_ID_LENGTH}}}", ref):
        run = _find_run(store, ref)
        parent_run_id = run.data.tags.get(PARENT_TAG, ref) if run else ref
        return list(list_search_runs(store, name, f"attributes.run_id = '{parent_run_id}'"))
    # Each character that could be filter syntax becomes a wildcard.
    pattern = re.sub(r"[^A-Za-z0-9]", "_", ref)
    candidates = list_search_runs(store, name, f"attributes.run_name LIKE '{pattern}'")
    runs = [run for run in candidates if run.info.run_name == ref]
    if not runs and match_id and re.fullmatch(f"[0-9a-f]{{{MIN_RUN_ID_PREFIX_LENGTH},}}", ref):
        return [run for run in list_search_runs(store, name) if run.info.run_id.startswith(ref)]
    return runs


def _find_run(store: Store, run_id: str) -> Any:
    with suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE):
        return store.client.get_run(run_id)
    return None


def _build_unknown_reference_error(store: Store, name: str, ref: str) -> InputError:
    runs = list_search_runs(store, name)
    if not runs:
        check_model_name(store, name)
    run_names = list(
        dict.fromkeys(run.info.run_name for run in runs if RUN_NAME_TAG in run.data.tags)
    )
    message = (
        f"{name!r} has no version, alias, run name or run ID {ref!r}{suggest_name(ref, run_names)}."
    )
    if run_names:
        message += f" Its run names are {quote_names(run_names, MAX_LISTED_SEARCHES)}."
    return InputError(f"{message} `ann-exp runs` lists its searches.")
