"""The result of `reproduce`. Its field names are public: they are also the keys of `--json`."""

from dataclasses import dataclass, field

from ann_exp.datatypes.lineage import Lineage


@dataclass(frozen=True, kw_only=True)
class LibraryChange:
    """A library whose installed version is not the recorded one. None means that it is absent."""

    name: str
    recorded: str | None
    installed: str | None


@dataclass(frozen=True, kw_only=True)
class ReproduceResult:
    """How a version compares with the model that was trained again from its record."""

    model: str
    version: int
    run_id: str  # of the search that made the version
    matches: bool  # whether `max_difference` is within `tolerance`, at the same threshold
    max_difference: float  # over all rows: in probability, or in the units of the target
    tolerance: float
    threshold_difference: float  # between the decision thresholds of a binary model
    rows: int  # how many were compared: the labelled rows of the table and of any test file
    trials: int  # how many were trained again
    changed_libraries: list[LibraryChange]
    lineage: Lineage = field(repr=False)
    failed_on: list[str]  # ["differs"] unless it matches; the command then exits with 3
