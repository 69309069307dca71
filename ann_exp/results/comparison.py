"""The result of `compare`. Its field names are public: they are also the keys of `--json`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.evaluation.variant_comparison import Outcome

# For each key that differs, one value for each variant. None means that the variant has no value.
type DifferingValues = dict[str, list[str | None]]


@dataclass(frozen=True, kw_only=True)
class ComparedVariant:
    """One search or external model, and how it compares with the first, which is the baseline."""

    name: str
    run_id: str
    version: int | None
    external: bool
    outcome: Outcome
    reason: str
    metric: str | None  # The metric that decides `outcome`.
    win_share: float | None  # The fraction of resamples in which it is better by `metric`.
    scores: dict[str, float] = field(repr=False)  # On the shared rows.
    differences: MetricEstimates = field(repr=False)  # Its scores minus the baseline's.


@dataclass(frozen=True, kw_only=True)
class CompareResult:
    """The result of `compare`."""

    model: str
    variants: list[ComparedVariant]
    settings: DifferingValues
    data: DifferingValues
    libraries: DifferingValues
    rows: int  # The number of rows that are new to all variants with `scores`.
    matched_by_id: bool  # Whether their tables have other columns, so that ids paired the rows.
    changed_rows: int  # The rows that are left out because their target or weight differs.
    notes: list[str]
    output: Path | None = None
    # The plots are drawn only when a notebook asks for them, because matplotlib is slow to import.
    render_html: Callable[[], str] | None = field(
        default=None, repr=False, compare=False, metadata={"is_table": True}
    )

    def _repr_html_(self) -> str | None:
        return self.render_html() if self.render_html else None
