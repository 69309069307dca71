"""The `challenge` command: register an external MLflow model and apply the promotion gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ann_exp.config.loading import Settings, parse_command_settings
from ann_exp.errors import CorruptArtifactError, InputError
from ann_exp.evaluation.comparison import IncomparableModelsError, pair_predictions
from ann_exp.io.reading import Source, compute_table_hash
from ann_exp.progress import Progress
from ann_exp.reporting.job_summaries import format_notebook_html
from ann_exp.reporting.training_summaries import EXTERNAL_MODEL_WARNING, format_challenge_summary
from ann_exp.results.jobs import ChallengeResult
from ann_exp.schema_inference.target_task import infer_target
from ann_exp.tracking.registry.external_artifacts import load_pyfunc
from ann_exp.tracking.registry.versions import resolve_version
from ann_exp.tracking.store import open_store
from ann_exp.tracking.store_errors import redact_store_credentials
from ann_exp.workflows.external_challenger.gate_input import make_gate_input
from ann_exp.workflows.external_challenger.registration import register_external_challenger
from ann_exp.workflows.external_challenger.scoring import score_external_model
from ann_exp.workflows.inheritance.registry_snapshot import load_registry_snapshot
from ann_exp.workflows.inheritance.resolver import ExperimentResolver
from ann_exp.workflows.promotion.verdict import load_champion


@dataclass(frozen=True)
class ChallengeRequest:
    """The arguments of `ann_exp.challenge`."""

    uri: str  # of the external model
    source: Source  # of the labelled rows
    labels: Sequence[str]  # the class labels that its outputs 0, 1, ... stand for, if specified
    options: Settings  # includes "name", that of the registered model


def run_challenge(request: ChallengeRequest, progress: Progress) -> ChallengeResult:
    """Score the model of `request`, register it, and promote it if it beats the champion."""
    name = request.options["name"]
    snapshot = load_registry_snapshot(name, True)
    settings = parse_command_settings(None, request.options)
    resolved = ExperimentResolver(snapshot, settings).resolve(request.source)
    experiment = resolved.experiment
    table = resolved.table
    progress.print_message(EXTERNAL_MODEL_WARNING)
    with open_store("create") as store:
        champion = None
        if snapshot.champion:
            champion_version = resolve_version(store, f"{name}/{snapshot.champion}")
            champion = load_champion(store, champion_version).serving
        target = champion.model.schema.target if champion else infer_target(table, experiment)[0]
        try:
            pyfunc = load_pyfunc(store, request.uri)
        except CorruptArtifactError as error:
            raise InputError(str(error)) from None
        challenger = score_external_model(
            pyfunc, table, experiment=experiment, target=target, output_labels=request.labels
        )
        gate_input = make_gate_input(experiment, challenger)
        if champion:  # Fail before anything is written if the two cannot be compared.
            comparison_set = gate_input.challenger.comparison_set
            try:
                pair_predictions(
                    comparison_set, challenger.predictions, champion.model, champion.rows
                )
            except IncomparableModelsError as error:
                raise InputError(
                    f"{table.source} cannot decide between this model and version "
                    f"{snapshot.champion}: {error}."
                ) from None
        data_notes = [*resolved.notes, *challenger.notes]
        result = register_external_challenger(
            store,
            challenger,
            gate_input,
            origin=redact_store_credentials(request.uri),
            data_hash=compute_table_hash(request.source, table),
            settings_update=resolved.settings_update,
            notes=[*data_notes, EXTERNAL_MODEL_WARNING],
        )
    summary = format_challenge_summary(result, data_notes)
    progress.print_message(summary)
    return replace(result, html=format_notebook_html(summary))
