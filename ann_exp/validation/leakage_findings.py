"""The inputs and the results of the target leakage checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ann_exp.errors import quote_names


class Severity(Enum):
    """What a leakage finding does to a run."""

    STOP = "stop"
    SUSPICIOUS = "suspicious"  # A strong legitimate feature could look the same.


@dataclass(frozen=True)
class LeakageFinding:
    """Columns that reveal the target."""

    columns: tuple[str, ...]
    severity: Severity
    description: str  # A clause that names `columns`, with no final full stop.


@dataclass(frozen=True)
class TargetSample:
    """The target of the rows that are checked."""

    target: np.ndarray  # Regression values or class indices, as floats.
    classes: np.ndarray  # In a regression, 1 where the target equals its mode, and otherwise 0.
    is_regression: bool
    independent_rows: np.ndarray  # One row of each entity, if entities have constant targets.

    @property
    def independent_target(self) -> np.ndarray:
        return np.asarray(self.target[self.independent_rows])

    @property
    def independent_classes(self) -> np.ndarray:
        return np.asarray(self.classes[self.independent_rows])


def make_stop_finding(names: Sequence[str], predicate: str) -> LeakageFinding:
    """Return a `STOP` finding that reads "`names` `predicate` the target"."""
    description = f"{quote_names(names)} {predicate} the target"
    return LeakageFinding(tuple(names), Severity.STOP, description)


def make_suspicious_finding(names: Sequence[str], reason: str) -> LeakageFinding:
    """Return a `SUSPICIOUS` finding for the columns `names`, with the clause `reason`."""
    verb = "is" if len(names) == 1 else "are"
    description = f"{quote_names(names)} {verb} suspiciously predictive: {reason}"
    return LeakageFinding(tuple(names), Severity.SUSPICIOUS, description)
