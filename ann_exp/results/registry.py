"""Plain records of the MLflow Model Registry: versions, alias changes and prunable artifacts.

The tracking package builds them, the API returns them and the reporting package formats them.
Their field names are the keys of the `--json` output.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from ann_exp.datatypes.tags import EXTERNAL_TAG, VERDICT_TAG, GateVerdict, ModelHealth
from ann_exp.monitoring.job_record import JobRecord

# "outside" is a change that was made without ann-exp, for example in the MLflow UI.
type AliasChangeKind = Literal["gate", "promote", "rollback", "outside"]
type PrunableKind = Literal["version", "model", "checkpoint", "run"]


class VersionState(StrEnum):
    """Where a version stands now. Its `GateVerdict` is what the gate decided at registration."""

    CHAMPION = "champion"
    HELD = "held"  # It awaits approval.
    SUPERSEDED = "superseded"  # It was held, and then a later version became the champion.
    REFUSED = "refused"
    ROLLED_BACK = "rolled back"
    REPLACED = "replaced"
    BROKEN = "broken"


@dataclass(frozen=True)
class ModelVersion:
    """One version of a registered model."""

    name: str
    version: int
    run_id: str
    created: str  # an ISO 8601 timestamp in UTC
    tags: dict[str, str]

    @property
    def is_external(self) -> bool:
        return EXTERNAL_TAG in self.tags

    @property
    def verdict(self) -> str | None:
        """The value of a `GateVerdict`, or None if the gate has not judged this version."""
        return self.tags.get(VERDICT_TAG)

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


@dataclass(frozen=True)
class AliasChange:
    """One reassignment of the champion alias. A version of None means that there was no alias."""

    at: str  # an ISO 8601 timestamp in UTC
    by: str  # a user name
    kind: AliasChangeKind
    from_version: int | None
    to_version: int | None
    reason: str


@dataclass(frozen=True)
class RegisteredModel:
    """A registered model. `jobs` and `settings` are empty unless it was requested by name."""

    name: str
    aliases: dict[str, int]
    versions: list[ModelVersion]
    history: list[AliasChange]
    jobs: list[JobRecord]
    settings: dict[str, Any]  # what the next `train` or `challenge` inherits
    health: ModelHealth  # of the champion
    awaiting_approval: list[int]  # the numbers of the versions that are held and undecided


@dataclass(frozen=True)
class PrunableItem:
    """A version, logged model, checkpoint or run that garbage collection can delete."""

    kind: PrunableKind
    id: str  # a version number, or the MLflow ID of a logged model or a run
    search: str  # the name of the parent run that it belongs to
    bytes: int


@dataclass(frozen=True)
class PruneResult:
    """The items that `prune` deleted, or would delete if `deleted` is false."""

    model: str
    deleted: bool
    bytes: int
    items: list[PrunableItem]


def find_last_change(history: Sequence[AliasChange], version: int) -> AliasChange | None:
    """Return the last change in `history` that gave the alias to `version` or took it away."""
    for change in reversed(history):
        if version in (change.from_version, change.to_version):
            return change
    return None


def compute_version_states(
    versions: Sequence[ModelVersion], history: Sequence[AliasChange]
) -> dict[int, VersionState]:
    """Return the state of each of `versions` that has a verdict or is in `history`, in order."""
    newest_champion = max((change.to_version or 0 for change in history), default=0)
    states = {}
    for version in sorted(versions, key=lambda version: version.version):
        number = version.version
        change = find_last_change(history, number)
        if change and change.to_version == number:
            states[number] = VersionState.CHAMPION
        elif change and change.kind == "rollback":
            states[number] = VersionState.ROLLED_BACK
        elif change:
            states[number] = VersionState.REPLACED
        elif version.verdict == GateVerdict.HELD:
            is_pending = number > newest_champion
            states[number] = VersionState.HELD if is_pending else VersionState.SUPERSEDED
        elif version.verdict == GateVerdict.NOT_PROMOTED:
            states[number] = VersionState.REFUSED
        elif version.verdict == GateVerdict.BROKEN:
            states[number] = VersionState.BROKEN
    return states


def list_pending_versions(states: Mapping[int, VersionState]) -> list[int]:
    """Return the numbers of the versions in `states` that await approval."""
    return [number for number, state in states.items() if state == VersionState.HELD]
