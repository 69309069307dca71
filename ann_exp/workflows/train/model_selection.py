"""Select the models to log and the one to register, by their cross-validation scores."""

from dataclasses import dataclass

import numpy as np

from ann_exp.datatypes.trials import Params
from ann_exp.evaluation.metrics import get_ranking_key
from ann_exp.evaluation.out_of_fold import compute_cv_scores, make_out_of_fold_predictions
from ann_exp.training.baselines.estimators import CONSTANT
from ann_exp.tuning.ensemble_selection import average_outputs, select_ensemble_weights
from ann_exp.workflows.train.preparation import SearchJob
from ann_exp.workflows.train.search_step import MemberKey, SearchResult


@dataclass(frozen=True, kw_only=True)
class ModelCandidate:
    """A trial, or the result of ensemble selection, that may be logged as a model."""

    key: str  # Identifies its run within the search.
    name: str
    description: str
    params: Params
    member_weights: dict[MemberKey, float]
    predictions: np.ndarray  # Out of fold.
    scores: dict[str, float]


@dataclass(frozen=True)
class ModelSelection:
    winner: ModelCandidate
    ensemble: ModelCandidate | None
    logged: list[ModelCandidate]  # The winner is first.


def select_models(job: SearchJob, search_result: SearchResult) -> ModelSelection:
    """Select the best trials, and their ensemble if it scores better than the best trial."""
    experiment = job.experiment
    trials = _list_trial_candidates(search_result)
    logged = trials[: experiment.logged_models]
    ensemble = None
    # With a single trial there was no search, and the user asked for exactly that network.
    if experiment.ensemble and experiment.trials != 1 and len(job.folds.validation_indices):
        ensemble = _build_ensemble_candidate(job, trials, search_result)
    best_trial_rank = get_ranking_key(trials[0].scores, job.metric)
    if ensemble and get_ranking_key(ensemble.scores, job.metric) < best_trial_rank:
        logged.insert(0, ensemble)
    return ModelSelection(winner=logged[0], ensemble=ensemble, logged=logged)


def _list_trial_candidates(search_result: SearchResult) -> list[ModelCandidate]:
    """Return, best first, the trials that kept their weights and have the best trial's status."""
    best_status = search_result.ranked_trials[0].status
    candidates = []
    for trial in search_result.ranked_trials:
        if trial.fit_result is None or trial.status != best_status:
            continue
        number = trial.config.number
        params = trial.config.params
        candidates.append(
            ModelCandidate(
                key=search_result.run_keys[number],
                name=f"trial {number}",
                description=f"trial {number} (widths {params['widths']}, {params['optimizer']})",
                params=params,
                member_weights={number: 1.0},
                predictions=trial.fit_result.predictions,
                scores=trial.scores,
            )
        )
    return candidates


def _build_ensemble_candidate(
    job: SearchJob, trials: list[ModelCandidate], search_result: SearchResult
) -> ModelCandidate | None:
    """Run ensemble selection on `trials` and the baselines. Return None if it selects one trial."""
    member_keys = [key for trial in trials for key in trial.member_weights]
    member_keys += [name for name in search_result.baselines.fitted if name != CONSTANT]
    member_weights = _select_member_weights(job, member_keys, search_result)
    first_key, *other_keys = member_weights
    if not other_keys and isinstance(first_key, int):
        return None

    members = ", ".join(
        f"{_format_member_name(key)} ({weight:.0%})" for key, weight in member_weights.items()
    )
    if other_keys:
        name = "ensemble"
        description = f"an ensemble of {members}"
    else:
        name = "linear model"
        description = f"{_format_member_name(first_key)}, which no network beat"
    member_run_keys = ", ".join(
        f"{search_result.run_keys[key] if isinstance(key, int) else key} {weight}"
        for key, weight in member_weights.items()
    )
    outputs = average_outputs(
        [search_result.fit_results[key].predictions for key in member_weights],
        list(member_weights.values()),
    )
    return ModelCandidate(
        key=f"ensemble of {member_run_keys}",
        name=name,
        description=description,
        params={"members": members},
        member_weights=member_weights,
        predictions=outputs,
        scores=compute_cv_scores(job.folds, outputs, job.metric),
    )


def _select_member_weights(
    job: SearchJob, member_keys: list[MemberKey], search_result: SearchResult
) -> dict[MemberKey, float]:
    fit_results = [search_result.fit_results[key] for key in member_keys]
    template = make_out_of_fold_predictions(job.folds, fit_results[0].predictions, job.metric)
    weights = select_ensemble_weights(
        [template._replace(outputs=result.predictions) for result in fit_results],
        [result.member.parameter_count for result in fit_results],
    )
    return {member_keys[index]: weight for index, weight in weights.items()}


def _format_member_name(key: MemberKey) -> str:
    return f"trial {key}" if isinstance(key, int) else f"the {key} baseline"
