"""Build the two DataFrames of a `TrainResult`: the leaderboard and the out-of-fold predictions."""

import numpy as np
import pandas as pd

from ann_exp.runtime.labels import cast_labels
from ann_exp.runtime.predictive_model import PredictiveModel, to_data_frame
from ann_exp.workflows.train.model_selection import ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_step import SearchResult


def make_leaderboard(search_result: SearchResult, selection: ModelSelection) -> pd.DataFrame:
    """Return one row for each run: the winner, the baselines, and then the rest, best first."""
    winner_name = selection.winner.name
    rows = [
        _make_leaderboard_row(f"{name} baseline", "baseline", scores, winner_name)
        for name, scores in search_result.baselines.validation_scores.items()
    ]
    ensemble = selection.ensemble
    if ensemble:
        rows.append(_make_leaderboard_row(ensemble.name, "ensemble", ensemble.scores, winner_name))
    for trial in search_result.ranked_trials:
        run_name = f"trial {trial.config.number}"
        row = _make_leaderboard_row(run_name, trial.status, trial.scores, winner_name)
        row.update(
            trial.config.params, epochs_run=trial.epochs_run, seconds=round(trial.seconds, 3)
        )
        rows.append(row)
    return pd.DataFrame(sorted(rows, key=lambda row: not row["winner"]))


def make_out_of_fold_table(
    job: TrainingJob, selection: ModelSelection, model: PredictiveModel, source: object
) -> pd.DataFrame:
    """Return the winner's out-of-fold predictions, with each row's ids, target and fold.

    `model` formats the predictions. If `source` is a pandas DataFrame, the result has its index,
    and otherwise each row's position in the file.
    """
    row_indices = job.folds.validation_indices
    id_table = job.dataset.ids.take(row_indices)
    outputs = selection.winner.predictions.astype(float)
    frame = to_data_frame(model.format_outputs(id_table, outputs))

    target = model.schema.target
    actual = job.folds.rows.target[row_indices]
    if target.labels:
        actual = cast_labels(target.labels).take(actual).to_numpy(zero_copy_only=False)
    frame.insert(len(id_table.columns), "actual" if target.name in frame else target.name, actual)

    fold_sizes = [len(fold.validation) for fold in job.folds.splits]
    fold_numbers = np.repeat(np.arange(len(fold_sizes)), fold_sizes)
    frame.insert(frame.shape[1], "fold", fold_numbers, allow_duplicates=True)

    frame = frame.set_axis(id_table.positions).sort_index()
    if isinstance(source, pd.DataFrame):
        return frame.set_axis(source.index[frame.index])
    return frame


def _make_leaderboard_row(
    run_name: str, state: str, scores: dict[str, float], winner_name: str
) -> dict[str, object]:
    cv_scores = {f"cv_{metric}": value for metric, value in scores.items() if metric != "loss"}
    return {"run": run_name, "winner": run_name == winner_name, "state": state, **cv_scores}
