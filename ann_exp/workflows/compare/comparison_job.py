"""The `compare` workflow. It reads only the searches' parent runs, and writes nothing to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ann_exp.datatypes.tags import REFIT_TAG
from ann_exp.errors import InputError
from ann_exp.evaluation.holdout_predictions import HoldoutPredictions
from ann_exp.evaluation.metrics import compute_metrics
from ann_exp.evaluation.shared_rows import RowMatching
from ann_exp.evaluation.variant_comparison import VariantComparison, compare_variants
from ann_exp.io.atomic_file import open_atomic_writer
from ann_exp.reporting.comparison_summaries import describe_outcome, list_comparison_notes
from ann_exp.results.comparison import ComparedVariant, CompareResult
from ann_exp.runtime.schema import Target
from ann_exp.tracking.registry.versions import normalize_model_name
from ann_exp.tracking.searches.search_references import (
    MIN_RUN_ID_PREFIX_LENGTH,
    SearchReference,
    resolve_search_reference,
)
from ann_exp.tracking.searches.stored_predictions import load_holdout_predictions
from ann_exp.tracking.store import Store, open_store
from ann_exp.workflows.compare.differences import find_differences


def run_comparison(name: str, refs: Sequence[str | int], output: Path | None) -> CompareResult:
    """Compare the searches of `name` that `refs` name, and write the page to any `output`."""
    with open_store() as store:
        searches = _resolve_distinct_searches(store, name, refs)
        differences = find_differences(store, searches)
        stored = [
            load_holdout_predictions(store, search.run) if search.run else None
            for search in searches
        ]
    comparison = compare_variants(stored, _get_param(searches[0], "metric"))
    variants = _make_compared_variants(searches, stored, comparison)
    refitted_names = [search.display_name for search in searches if _is_refitted(search)]
    shared_rows = comparison.variants[0].shared_rows
    result = CompareResult(
        model=normalize_model_name(name),
        variants=variants,
        settings=differences.settings,
        data=differences.data,
        libraries=differences.libraries,
        rows=len(shared_rows) if shared_rows else 0,
        matched_by_id=bool(shared_rows and shared_rows.matching is RowMatching.ID),
        changed_rows=shared_rows.changed_count if shared_rows else 0,
        notes=list_comparison_notes(comparison, variants, refitted_names),
        output=output,
    )
    target = stored[0].target if stored[0] else None
    if output:
        _write_page(output, _render_page(result, comparison, target))
    return replace(result, render_html=partial(_render_notebook_html, result, comparison, target))


def _resolve_distinct_searches(
    store: Store, name: str, refs: Sequence[str | int]
) -> list[SearchReference]:
    """Resolve `refs`, or raise `InputError` if two are one search. Equal names get a run ID."""
    searches = [resolve_search_reference(store, name, ref) for ref in refs]
    run_ids = [search.run_id for search in searches]
    for index, search in enumerate(searches):
        first_index = run_ids.index(search.run_id)
        if first_index < index:
            raise InputError(
                f"{str(refs[first_index])!r} and {str(refs[index])!r} are the same search "
                f"({search.display_name}). Name each search once."
            )
    names = [search.display_name for search in searches]
    for index, search in enumerate(searches):
        if names.count(search.display_name) > 1:
            unique_name = f"{search.display_name} ({search.run_id[:MIN_RUN_ID_PREFIX_LENGTH]})"
            searches[index] = replace(search, display_name=unique_name)
    return searches


def _get_param(search: SearchReference, key: str) -> str | None:
    return search.run.data.params.get(key) if search.run else None


def _is_refitted(search: SearchReference) -> bool:
    if search.version:
        return REFIT_TAG in search.version.tags
    return _get_param(search, "refit") == "true"


def _make_compared_variants(
    searches: Sequence[SearchReference],
    stored: Sequence[HoldoutPredictions | None],
    comparison: VariantComparison,
) -> list[ComparedVariant]:
    variants = []
    for search, predictions, evidence in zip(searches, stored, comparison.variants, strict=True):
        decisive_comparison = evidence.decisive_comparison
        reason = describe_outcome(
            evidence,
            name=search.display_name,
            stored=predictions,
            baseline_name=searches[0].display_name,
            baseline_stored=stored[0],
        )
        variant = ComparedVariant(
            name=search.display_name,
            run_id=search.run_id,
            version=search.version.version if search.version else None,
            external=bool(search.version and search.version.is_external),
            outcome=evidence.outcome,
            reason=reason,
            metric=decisive_comparison.metric if decisive_comparison else None,
            win_share=decisive_comparison.win_rate if decisive_comparison else None,
            scores=compute_metrics(evidence.predictions) if evidence.predictions else {},
            differences={name: item.difference for name, item in evidence.comparisons.items()},
        )
        variants.append(variant)
    return variants


def _render_page(
    result: CompareResult, comparison: VariantComparison, target: Target | None
) -> str:
    # This imports matplotlib, which is slow.
    from ann_exp.reporting.comparison_page import render_comparison_page

    predictions = [evidence.predictions for evidence in comparison.variants]
    return render_comparison_page(result, predictions, target)


def _render_notebook_html(
    result: CompareResult, comparison: VariantComparison, target: Target | None
) -> str:
    from ann_exp.reporting.html_report import wrap_in_iframe

    return wrap_in_iframe(_render_page(result, comparison, target))


def _write_page(path: Path, page: str) -> None:
    try:
        with open_atomic_writer(path) as file:
            file.write(page.encode())
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Choose another --output."
        ) from error
