"""Word the result of `compare`, and lay it out as tables for the terminal and the HTML page."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from ann_exp.errors import pluralize, quote_names
from ann_exp.evaluation.comparison import MIN_COMPARISON_ROWS
from ann_exp.evaluation.holdout_predictions import HoldoutPredictions
from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.evaluation.shared_rows import RowMatching
from ann_exp.evaluation.variant_comparison import Outcome, VariantComparison, VariantEvidence
from ann_exp.reporting.gate_verdicts import UNKNOWN_TRAINING_ROWS
from ann_exp.reporting.text_tables import format_text_table
from ann_exp.results.comparison import ComparedVariant, CompareResult, DifferingValues

NO_VALUE = "-"
MAX_CELL_WIDTH = 36
MAX_LINE_WIDTH = 100
MIN_ELIDED_ITEM_COUNT = 4
SHORT_HASH_LENGTH = 12
NO_DIFFERENCES = "Their recorded settings, data and library versions are the same."
_EVALUATE_HINT = (
    "Name another baseline first, or compare two versions on a labelled table with "
    "`ann-exp evaluate --against`."
)


def describe_outcome(
    evidence: VariantEvidence,
    *,
    name: str,
    stored: HoldoutPredictions | None,
    baseline_name: str,
    baseline_stored: HoldoutPredictions | None,
) -> str:
    """Say how the variant `name`, with the predictions `stored`, compares with the baseline."""
    if stored is None:
        return (
            f"{name} has no paired scores, because its run has no stored holdout predictions: "
            "ann-exp 0.3.0 or earlier made it, or the run is unfinished or deleted. "
            + _EVALUATE_HINT
        )
    if baseline_stored is None:
        return f"{name} has no paired scores, because the baseline, {baseline_name}, has none."
    if evidence.outcome is Outcome.BASELINE:
        return f"{name} is the baseline."
    comparison = evidence.decisive_comparison
    if comparison is None:
        cause = _describe_obstacle(evidence, stored, baseline_stored)
        return f"{name} cannot be compared with {baseline_name}: {cause}"
    figures = f"{comparison.metric} differs by {format_difference(comparison.difference)}"
    if evidence.outcome is Outcome.INDISTINGUISHABLE:
        return f"{name} cannot be told apart from {baseline_name}: {figures}."
    return f"{name} is {evidence.outcome} than {baseline_name}: {figures}."


def _describe_obstacle(
    evidence: VariantEvidence, variant: HoldoutPredictions, baseline: HoldoutPredictions
) -> str:
    target = variant.target
    match evidence.outcome:
        case Outcome.OTHER_TARGET:
            return f"it has another target ({target.name!r}, not {baseline.target.name!r})."
        case Outcome.OTHER_TASK:
            return f"it has another task ({target.task}, not {baseline.target.task})."
        case Outcome.OTHER_LABELS:
            return f"it has other labels ({quote_names(target.labels)})."
        case Outcome.OTHER_WEIGHTS:
            return (
                f"it has other sample weights ({_name_weights(variant)}, not "
                f"{_name_weights(baseline)}), so their scores measure different things."
            )
        case Outcome.OTHER_COLUMNS:
            return (
                "they share no rows, because their tables have other columns and no id column in "
                "common. Train both on the wider table, and select columns with --feature."
            )
    shared_rows = evidence.shared_rows
    assert shared_rows is not None
    shortage = f"{len(shared_rows)}, and {MIN_COMPARISON_ROWS} are needed"
    if evidence.outcome is Outcome.TOO_FEW_JOINT_ROWS:
        return f"too few holdout rows are new to all variants ({shortage}). Compare fewer at once."
    sentences = [f"they share too few holdout rows ({shortage})."]
    if evidence.outcome is Outcome.NO_SHARED_ROWS:
        sentences = ["they share no holdout rows."]
    if shared_rows.changed_count:
        sentences.append(_describe_changed_rows(shared_rows.changed_count))
    return " ".join([*sentences, _EVALUATE_HINT])


def _name_weights(predictions: HoldoutPredictions) -> str:
    weight_column = predictions.schema.weight
    return repr(weight_column.name) if weight_column else "none"


def _describe_changed_rows(row_count: int) -> str:
    return (
        f"The target or the weight differs between the tables in {pluralize(row_count, 'row')}, "
        "and such rows are not shared."
    )


def list_comparison_notes(
    comparison: VariantComparison,
    variants: Sequence[ComparedVariant],
    refitted_names: Sequence[str],
) -> list[str]:
    """Return what limits the scores of `variants`. `refitted_names` are the refitted ones."""
    shared_rows = comparison.variants[0].shared_rows
    if shared_rows is None:
        return []
    scored_variants = [variant for variant in variants if variant.scores]
    notes = []
    if shared_rows.matching is RowMatching.ID:
        notes.append("Their tables have other columns, so the rows were paired by their ids.")
    if shared_rows.changed_count:
        notes.append(_describe_changed_rows(shared_rows.changed_count))
    if comparison.costs_differ:
        notes.append("They have other misclassification costs, so the cost is not compared.")
    if any(variant.external for variant in scored_variants):
        notes.append(UNKNOWN_TRAINING_ROWS)
    if names := [variant.name for variant in scored_variants if variant.name in refitted_names]:
        notes.append(f"The scores of {quote_names(names)} are those from before the refit.")
    if len(scored_variants) > 2:
        notes.append(
            "Each interval holds for one comparison. Among many variants, one may win by chance."
        )
    return notes


def format_difference(difference: MetricEstimate) -> str:
    """Format `difference` with its sign and its interval."""
    return f"{format_signed_value(difference)} {difference.format_interval()}"


def format_signed_value(difference: MetricEstimate) -> str:
    """Format the value of `difference`, with a plus sign if it is positive."""
    text = difference.format_value()
    return f"+{text}" if difference.value > 0 else text


def format_score(score: float) -> str:
    """Format `score` with four significant digits, or as a whole number if it has more."""
    return f"{score:,.0f}" if abs(score) >= 1_000 else f"{score:#.4g}"


def list_differing_sections(result: CompareResult) -> dict[str, DifferingValues]:
    """Return the non-empty differences of `result`, by title."""
    sections = {"Settings": result.settings, "Data": result.data, "Libraries": result.libraries}
    return {
        title: {key: _shorten_values(key, values) for key, values in differing_values.items()}
        for title, differing_values in sections.items()
        if differing_values
    }


def _shorten_values(key: str, values: list[str | None]) -> list[str | None]:
    """Abbreviate the `values` of `key` if they are hashes, or long lists with items in common."""
    if key == "data_hash":
        return [value and value[:SHORT_HASH_LENGTH] for value in values]
    item_lists = [value.split(", ") for value in values if value]
    common_items = set(item_lists[0]).intersection(*item_lists)
    if len(item_lists) < 2 or len(common_items) < MIN_ELIDED_ITEM_COUNT:
        return values

    def elide_common_items(value: str) -> str:
        own_items = [item for item in value.split(", ") if item not in common_items]
        return ", ".join([f"({len(common_items)} in common)", *own_items])

    return [value and elide_common_items(value) for value in values]


def describe_shared_rows(result: CompareResult) -> str:
    """Introduce the table of scores of `result`."""
    return (
        f"Scores on {result.rows:,} holdout rows that are new to all of them, and each difference "
        f"from {result.variants[0].name} with its 95% interval"
    )


def list_verdicts(result: CompareResult) -> list[ComparedVariant]:
    """Return the variants of `result` whose reason says more than that they are the baseline."""
    return [variant for variant in result.variants if variant.outcome is not Outcome.BASELINE]


def describe_comparison(result: CompareResult) -> str:
    """Format `result` for the terminal."""
    names = [variant.name for variant in result.variants]
    paragraphs = []
    for title, differing_values in list_differing_sections(result).items():
        rows = _wrap_cells(["", *names])
        for key, values in differing_values.items():
            rows += _wrap_cells([key, *(value or NO_VALUE for value in values)])
        paragraphs.append(f"{title}:\n{format_text_table(rows)}")
    if not paragraphs:
        paragraphs.append(NO_DIFFERENCES)
    if result.rows:
        introduction = textwrap.fill(f"{describe_shared_rows(result)}:", MAX_LINE_WIDTH)
        paragraphs.append(f"{introduction}\n{_format_score_table(result)}")
    lines = [variant.reason for variant in list_verdicts(result)] + result.notes
    if result.output:
        lines.append(f"Wrote {result.output}.")
    return "\n\n".join([*paragraphs, "\n".join(lines)])


def _wrap_cells(cells: Sequence[str]) -> list[Sequence[str]]:
    """Return the lines of one table row, with each of `cells` wrapped to `MAX_CELL_WIDTH`."""
    wrapped_cells = [textwrap.wrap(cell, MAX_CELL_WIDTH) for cell in cells]
    return list(zip_longest(*wrapped_cells, fillvalue=""))


def _format_score_table(result: CompareResult) -> str:
    """Format a row for each metric, with the baseline's score and each variant's difference."""
    baseline = result.variants[0]
    variants = [variant for variant in result.variants if variant.differences]
    rows = _wrap_cells(["", baseline.name, *(variant.name for variant in variants)])
    for metric, score in baseline.scores.items():
        differences = [variant.differences.get(metric) for variant in variants]
        cells = [format_difference(item) if item else NO_VALUE for item in differences]
        rows.append([metric, format_score(score), *cells])
    return format_text_table(rows)
