"""The summary of a past scoring job or evaluation, as read from its MLflow run."""

from dataclasses import dataclass

from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.monitoring.degradation import DEGRADED_VERDICTS, INCONCLUSIVE_VERDICT


@dataclass(frozen=True)
class JobRecord:
    """One row of a model's job history. The field names are keys of `models NAME --json`.

    Attributes:
        at: The time at which the job started.
        kind: "predict" or "evaluate".
        version: The model version that the job used.
        input: The name of the input.
        rows: The row count, or None unless the job finished.
        drifted: The drifted columns.
        verdict: The verdict of an evaluation, or the cause of a failure.
        metric: The name of an evaluation's metric.
        score: The value of `metric`, with its confidence interval.
        run_id: The job's MLflow run.
        status: That run's status: "running", "finished", "failed" or "killed".
    """

    at: str
    kind: str
    version: int
    input: str
    rows: int | None
    drifted: list[str]
    verdict: str
    metric: str | None
    score: MetricEstimate | None
    run_id: str
    status: str = "finished"

    @property
    def date(self) -> str:
        return self.at.partition("T")[0]

    @property
    def is_failed(self) -> bool:
        return self.status == "failed"

    @property
    def is_degraded(self) -> bool:
        return self.verdict in DEGRADED_VERDICTS

    @property
    def outcome(self) -> str:
        """The job's most severe finding, in a word or two."""
        if self.status != "finished":
            return self.status
        if self.is_degraded:
            return "degraded"
        if self.drifted:
            return "drifted"
        return INCONCLUSIVE_VERDICT if self.verdict == INCONCLUSIVE_VERDICT else "ok"

    def shorten_input(self, max_length: int) -> str:
        """Return the last `max_length` characters of `input`, where exports' names differ."""
        return self.input if len(self.input) <= max_length else f"…{self.input[1 - max_length :]}"
