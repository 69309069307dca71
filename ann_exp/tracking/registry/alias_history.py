"""Reassign a registered model's champion alias under a distributed lock, with an audit log.

MLflow keeps no history of aliases, so each change is stored as a tag on the registered model. It
is a write-ahead log: an entry is written before the alias changes, and is marked as done afterward.
"""

import json
import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from mlflow.exceptions import MlflowException

from ann_exp.datatypes.tags import CHALLENGER, CHAMPION, HEALTH_TAG, MAX_TAG_LENGTH
from ann_exp.errors import AnnExpError, InputError
from ann_exp.escaping import escape_control_characters, escape_markdown
from ann_exp.results.registry import AliasChange, AliasChangeKind
from ann_exp.runtime.serialization.stored_formats import StoredField, StoredFormat, StoredRecord
from ann_exp.tracking.environment import limit_http_retries
from ann_exp.tracking.registry.model_health import compute_health
from ann_exp.tracking.registry.version_descriptions import publish_model_status
from ann_exp.tracking.registry.versions import get_aliases, get_registered_model
from ann_exp.tracking.runs import get_current_user
from ann_exp.tracking.store import Store
from ann_exp.tracking.store_errors import (
    NOT_FOUND_CODE,
    REPLICA_LAG_MESSAGE,
    suppress_mlflow_errors,
    suppress_permission_error,
)

MAX_REASON_LENGTH = 2_000  # JSON escaping can double it, and it must still fit in a tag.
MAX_STORED_REASON_LENGTH = MAX_REASON_LENGTH + 200  # ann-exp may append a note to a user's reason.
MAX_DESCRIBED_REASON_LENGTH = 300
MAX_DESCRIBED_CHANGES = 10
MAX_REFRESH_COUNT = 3

_CHANGE_TAG_PREFIX = "mlflow.ann_exp.move."
_LOCK_TAG_PREFIX = "mlflow.ann_exp.lock."
# In a registered model's description, this line separates the user's text from the history.
_HISTORY_MARKER = "Champion history (kept by ann-exp; text above this line is yours):"

HISTORY_FORMAT = StoredFormat("history", 1)
ALIAS_CHANGE_RECORD = StoredRecord(
    "Move",
    AliasChange,
    at=StoredField("at", str),
    by=StoredField("by", str),
    kind=StoredField("kind", str),
    from_version=StoredField("from_version", int | None),
    to_version=StoredField("to_version", int | None),
    reason=StoredField("reason", str),
)


@contextmanager
def lock_aliases(store: Store, name: str) -> Iterator[None]:
    """Lock the aliases of the registered model `name`, across processes and machines.

    MLflow has no compare-and-swap, so each process writes a lock tag and then reads all lock tags.
    Of two concurrent processes, at least one sees the other's tag. It deletes its own tag and
    retries after a random delay.
    """
    load_alias_history(store, name)  # This rejects a newer format before any tag is written.
    lease = store.lease
    lock_tag = _LOCK_TAG_PREFIX + lease.token

    def set_lock_tag(heartbeat: str) -> None:
        store.client.set_registered_model_tag(name, lock_tag, heartbeat)

    def delete_lock_tag(tag: str) -> None:
        with suppress_mlflow_errors(NOT_FOUND_CODE):
            store.client.delete_registered_model_tag(name, tag)

    with lease.get_file_lock("aliases"):
        try:
            while True:
                # The nonce distinguishes this write from that of an earlier attempt.
                heartbeat = uuid.uuid4().hex + lease.format_heartbeat()
                set_lock_tag(heartbeat)
                tags = get_registered_model(store, name).tags
                if tags.get(lock_tag) != heartbeat:  # The other lock tags may be outdated too.
                    raise AnnExpError(REPLICA_LAG_MESSAGE)
                other_lock_tags = [
                    tag for tag in tags if tag.startswith(_LOCK_TAG_PREFIX) and tag != lock_tag
                ]
                if not any(lease.is_alive(tags[tag]) for tag in other_lock_tags):
                    break
                delete_lock_tag(lock_tag)
                time.sleep(random.SystemRandom().uniform(0.05, 0.5))
            for stale_tag in other_lock_tags:
                delete_lock_tag(stale_tag)
            with lease.send_heartbeats(set_lock_tag):
                yield
        finally:
            with suppress(Exception), limit_http_retries():  # A tag that remains will time out.
                delete_lock_tag(lock_tag)


def load_alias_history(store: Store, name: str) -> list[AliasChange]:
    """Return the changes of the champion alias of the model `name`, oldest first.

    The last change always leads to the current champion. If the alias was changed without
    ann-exp, for example in the MLflow UI, a change of the kind "outside" is appended for that.
    """
    model = get_registered_model(store, name)
    champion = int(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
    history = []
    for tag in sorted(tag for tag in model.tags if tag.startswith(_CHANGE_TAG_PREFIX)):
        entry = json.loads(model.tags[tag])
        entry = HISTORY_FORMAT.migrate(entry["format"], entry)
        # If the writer crashed, the alias shows whether its pending change took effect.
        if entry["done"] or entry["move"]["to_version"] == champion:
            history.append(ALIAS_CHANGE_RECORD.build(entry["move"]))
    logged_champion = history[-1].to_version if history else None
    if logged_champion != champion:
        unlogged_change = AliasChange(
            at=_format_current_time(),
            by="unknown",
            kind="outside",
            from_version=logged_champion,
            to_version=champion,
            reason="The alias was changed, or its version deleted, outside ann-exp by this time.",
        )
        history.append(unlogged_change)
    return history


def check_reason_length(reason: str | None) -> None:
    if reason and len(reason) > MAX_REASON_LENGTH:
        raise InputError(
            f"--reason can have {MAX_REASON_LENGTH:,} characters, but it has {len(reason):,}. "
            "Shorten it."
        )


def set_champion(
    store: Store, name: str, to_version: int, kind: AliasChangeKind, reason: str
) -> AliasChange:
    """Point the champion alias of `name` at `to_version`, and log the change with its `reason`.

    The caller must hold `lock_aliases`.
    """
    history = load_alias_history(store, name)
    if history:  # The last change may be pending, or have been made outside ann-exp.
        _write_log_entry(store, name, history[-1], position=len(history), is_done=True)
    change = AliasChange(
        at=_format_current_time(),
        by=get_current_user(),
        kind=kind,
        from_version=history[-1].to_version if history else None,
        to_version=to_version,
        reason=escape_control_characters(reason)[:MAX_STORED_REASON_LENGTH],
    )
    position = len(history) + 1
    _write_log_entry(store, name, change, position=position, is_done=False)
    try:
        store.client.set_registered_model_alias(name, CHAMPION, str(to_version))
    except MlflowException:
        # If the alias has changed, only the server's response was lost.
        if get_aliases(store, name).get(CHAMPION) != to_version:
            raise
    # The alias has changed, so a later error must not be reported as a failure to change it.
    # `load_alias_history` accepts the pending entry, and the next change rewrites the descriptions.
    with suppress(MlflowException):
        _write_log_entry(store, name, change, position=position, is_done=True)
        _delete_challenger_alias(store, name, to_version)
        _update_model_description(store, name, [*history, change])
        if kind != "gate":  # The gate refreshes them after it has stored its verdict.
            refresh_version_descriptions(store, name)
    return change


def refresh_version_descriptions(store: Store, name: str) -> None:
    """Update the status in the tags, the descriptions and the run names of the model `name`.

    Jobs take no lock, so this repeats if the health or the champion has changed meanwhile.
    """
    for _ in range(MAX_REFRESH_COUNT):
        history = load_alias_history(store, name)
        publish_model_status(store, name, history)
        model = get_registered_model(store, name)
        published_champion = history[-1].to_version if history else None
        is_same_champion = int(model.aliases.get(CHAMPION, 0)) == (published_champion or 0)
        if HEALTH_TAG not in model.tags:  # ann-exp did not register this model.
            return
        if is_same_champion and model.tags[HEALTH_TAG] == compute_health(store, model):
            return


def list_previous_champions(history: Sequence[AliasChange]) -> list[int]:
    """Return the versions that successive rollbacks would restore, according to `history`.

    The champions form an undo stack. A rollback pops it, so the next rollback does not undo it.
    """
    stack: list[int | None] = []
    for change in history:
        if change.kind == "rollback":
            while stack and stack.pop() != change.to_version:
                pass
        stack.append(change.to_version)
    return [version for version in reversed(stack) if version and version != stack[-1]]


def _write_log_entry(
    store: Store, name: str, change: AliasChange, *, position: int, is_done: bool
) -> None:
    entry = {
        "format": HISTORY_FORMAT.version,
        "done": is_done,
        "move": ALIAS_CHANGE_RECORD.get_values(change),
    }
    tag = f"{_CHANGE_TAG_PREFIX}{position:05}"
    store.client.set_registered_model_tag(name, tag, json.dumps(entry, ensure_ascii=False))


def _delete_challenger_alias(store: Store, name: str, promoted_version: int) -> None:
    """Remove the challenger alias from `promoted_version`, if the account has MANAGE permission."""
    if get_aliases(store, name).get(CHALLENGER) == promoted_version:
        with suppress_permission_error():
            store.client.delete_registered_model_alias(name, CHALLENGER)


def _update_model_description(store: Store, name: str, history: Sequence[AliasChange]) -> None:
    """List the latest changes in `history` below the user's text, as far as they fit."""
    old_description = get_registered_model(store, name).description or ""
    user_text = old_description.partition(_HISTORY_MARKER)[0].strip()
    description = user_text
    extended_description = f"{user_text}\n\n{_HISTORY_MARKER}\n".lstrip()
    for change in reversed(history[-MAX_DESCRIBED_CHANGES:]):
        extended_description += f"\n- {escape_markdown(_format_change(change))}"
        if len(extended_description) > MAX_TAG_LENGTH:
            break
        description = extended_description
    store.client.update_registered_model(name, description)


def _format_change(change: AliasChange) -> str:
    changed_at = datetime.fromisoformat(change.at)
    return (
        f"Version {change.to_version or 'none'} since {changed_at:%Y-%m-%d %H:%M} UTC "
        f"({change.kind}, by {change.by}). {change.reason[:MAX_DESCRIBED_REASON_LENGTH]}"
    )


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
