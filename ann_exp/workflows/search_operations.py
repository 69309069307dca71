"""The commands on a model's searches, which need no registered model: `runs` and `prune`."""

from ann_exp.results.registry import PruneResult
from ann_exp.results.searches import SearchSummary
from ann_exp.tracking.garbage_collection import collect_garbage
from ann_exp.tracking.registry.versions import normalize_model_name
from ann_exp.tracking.searches.search_listing import list_search_summaries
from ann_exp.tracking.searches.search_references import check_model_name
from ann_exp.tracking.store import open_store


def list_searches(name: str) -> list[SearchSummary]:
    """Return the searches of the model `name`, oldest first."""
    name = normalize_model_name(name)
    with open_store() as store:
        summaries = list_search_summaries(store, name)
        if not summaries:
            check_model_name(store, name)
    return summaries


def prune_model(
    name: str, *, include_refused: bool, include_variants: bool, delete: bool
) -> PruneResult:
    """Garbage-collect the model `name`. Unless `delete` is true, this is a dry run."""
    name = normalize_model_name(name)
    with open_store("write" if delete else "read") as store:
        check_model_name(store, name)
        items = collect_garbage(
            store,
            name,
            include_refused=include_refused,
            include_variants=include_variants,
            delete=delete,
        )
    total_bytes = sum(item.bytes for item in items)
    return PruneResult(model=name, deleted=delete, bytes=total_bytes, items=items)
