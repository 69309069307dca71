"""The records that the HTML report shows beyond the public fields of a `TrainResult`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ann_exp.datatypes.lineage import Lineage
from ann_exp.datatypes.trials import Params
from ann_exp.evaluation.gate import GateDecision
from ann_exp.evaluation.metrics import Predictions
from ann_exp.evaluation.partial_dependence import PartialDependence
from ann_exp.evaluation.periods import PeriodEvaluation, TimeRange
from ann_exp.evaluation.safeguards import Concern
from ann_exp.runtime.schema import Target


class SplitMethod(Enum):
    """How the holdout rows were chosen."""

    CONTENT_HASH = auto()
    RANDOM = auto()
    TIME = auto()
    TEST_FILE = auto()


@dataclass(frozen=True, kw_only=True)
class SplitRecord:
    """How the rows were divided into training, validation and holdout rows."""

    method: SplitMethod
    fold_count: int
    group_column: str | None
    random_state: int | None
    training_range: TimeRange | None  # None unless the split is by time
    refit_row_count: int | None  # None unless the model was refitted


@dataclass(frozen=True)
class MemberRecord:
    """A member of the winner. A baseline has no `params`."""

    run_name: str
    weight: float
    params: Params


@dataclass(frozen=True, kw_only=True)
class TrainingProfile:
    """The number of rows that a model learned from, and the columns that it reads."""

    row_count: int
    column_names: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class GateEvidence:
    """The grounds of the gate's verdict. All are empty if the gate did not judge the model."""

    decision: GateDecision | None = None  # also None if there was no fair comparison
    concerns: Sequence[Concern] = ()
    incumbent: int | None = None  # the version that it had to beat
    incumbent_profile: TrainingProfile | None = None


@dataclass(frozen=True, kw_only=True)
class ReportInput:
    """Everything that `render_html_report` needs besides the `TrainResult`."""

    trained_at: str  # an ISO timestamp in UTC
    registered_at: str | None
    registered_by: str | None  # None unless `register` added the version
    target: Target
    profile: TrainingProfile
    gate: GateEvidence
    suspicious_columns: Sequence[str]

    holdout_predictions: Predictions
    periods: PeriodEvaluation | None
    partial_dependences: Sequence[PartialDependence]
    plots: dict[str, bytes]  # PNG or SVG images, by name
    baseline_names: Collection[str]  # the keys of `TrainResult.rivals` that are not the champion

    members: Sequence[MemberRecord]
    split: SplitRecord
    lineage: Lineage
    seed: int
