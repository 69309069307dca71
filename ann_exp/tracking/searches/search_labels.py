"""Write a search's run name, description and tags to its parent run and to its model version."""

from collections.abc import Mapping
from typing import Any

from ann_exp.config.experiment import LabelConfig
from ann_exp.config.labels import is_reserved_tag
from ann_exp.datatypes.tags import DESCRIPTION_TAG, MAX_TAG_LENGTH, NAME_TAG, SEARCH_RUN_TAG
from ann_exp.escaping import escape_markdown
from ann_exp.results.registry import ModelVersion
from ann_exp.tracking.registry.versions import annotate_version
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.searches.search_tags import (
    MODEL_VERSION_TAG,
    RUN_NAME_TAG,
    UNREGISTERED_TAG,
    USER_DESCRIPTION_TAG,
)
from ann_exp.tracking.store import Store


def select_user_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Return those of a run's `tags` that a user set, with --tag or in the MLflow UI."""
    return {key: value for key, value in sorted(tags.items()) if not is_reserved_tag(key)}


def label_search(store: Store, run_id: str, labels: LabelConfig) -> None:
    """Add `labels` to the parent run `run_id`. A label that they omit keeps its value."""
    tags = dict(labels.tags)
    if labels.run_name:
        tags |= {NAME_TAG: labels.run_name, RUN_NAME_TAG: labels.run_name}
    if labels.description:
        old_tags = store.client.get_run(run_id).data.tags
        tags[USER_DESCRIPTION_TAG] = labels.description
        tags[DESCRIPTION_TAG] = _replace_paragraph(
            old_tags.get(DESCRIPTION_TAG, ""),
            old_text=old_tags.get(USER_DESCRIPTION_TAG, ""),
            new_text=labels.description,
            index=0,
        )
    if tags:
        update_run(store, run_id, RunUpdate(tags=tags))


def describe_search(store: Store, run_id: str, markdown: str) -> None:
    """Set the description of the parent run `run_id` to the user's, followed by `markdown`."""
    user_text = store.client.get_run(run_id).data.tags.get(USER_DESCRIPTION_TAG, "")
    description = _replace_paragraph(markdown, old_text="", new_text=user_text, index=0)
    update_run(store, run_id, RunUpdate(tags={DESCRIPTION_TAG: description}))


def link_search_to_version(store: Store, run_id: str, version: ModelVersion) -> None:
    """Record that `version` holds the winner of the parent run `run_id`, and copy its labels.

    Call this after the description of `version` is written. A version that another named search
    registered keeps the labels of that search.
    """
    run = store.client.get_run(run_id)
    tags = {MODEL_VERSION_TAG: str(version.version)}
    if run.data.tags.get(UNREGISTERED_TAG):
        tags[UNREGISTERED_TAG] = ""  # An account with EDIT permission cannot delete a tag.
    if run.info.run_name == format_default_run_name(version.name):
        tags[NAME_TAG] = f"{run.info.run_name}, version {version.version}"
    update_run(store, run_id, RunUpdate(tags=tags))
    if version.tags.get(SEARCH_RUN_TAG) == run_id or RUN_NAME_TAG not in version.tags:
        _label_version(store, version, run)


def format_default_run_name(experiment_name: str) -> str:
    """Return the name of a search's parent run that has neither a --run-name nor a version."""
    return f"{experiment_name} search"


def _label_version(store: Store, version: ModelVersion, run: Any) -> None:
    tags = select_user_tags(run.data.tags)
    if RUN_NAME_TAG in run.data.tags:
        tags[RUN_NAME_TAG] = run.info.run_name
    description = ""
    if user_text := run.data.tags.get(USER_DESCRIPTION_TAG):
        entity = store.client.get_model_version(version.name, str(version.version))
        tags[USER_DESCRIPTION_TAG] = user_text
        description = _replace_paragraph(
            entity.description or "",
            old_text=entity.tags.get(USER_DESCRIPTION_TAG, ""),
            new_text=user_text,
            index=1,  # The first paragraph is the version's status.
        )
    annotate_version(store, version, tags, description)


def _replace_paragraph(markdown: str, *, old_text: str, new_text: str, index: int) -> str:
    """Return `markdown` without the paragraph `old_text`, and with `new_text` at `index`."""
    paragraphs = [text for text in markdown.split("\n\n") if text != escape_markdown(old_text)]
    paragraphs.insert(index, escape_markdown(new_text))
    return "\n\n".join(filter(None, paragraphs))[:MAX_TAG_LENGTH]
