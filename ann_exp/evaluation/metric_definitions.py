"""The table of metrics: the tasks, direction, input and description of each, and where it is shown.

It has the role of scikit-learn's table of scorers. `metrics.py` computes the values.
"""

from dataclasses import dataclass
from typing import Literal

from ann_exp.errors import InputError, suggest_name
from ann_exp.runtime.arrays import Task

type MetricInput = Literal["values", "probabilities", "labels"]

REGRESSION: tuple[Task, ...] = ("regression",)
CLASSIFICATION: tuple[Task, ...] = ("binary", "multiclass")


@dataclass(frozen=True, kw_only=True)
class MetricDefinition:
    """What the rest of the package needs to know about one metric."""

    name: str
    tasks: tuple[Task, ...]
    greater_is_better: bool
    # The predictions that it reads. The labels of a binary task depend on the decision threshold.
    input: MetricInput
    description: str  # for the HTML report
    aliases: tuple[str, ...] = ()  # other spellings that `--metric` accepts
    # It exists only if misclassification costs are set, and `--metric` cannot name it.
    requires_costs: bool = False
    # If it is the search's metric, the decision threshold is tuned for it.
    tunes_threshold: bool = False
    # It is 0 unless some row is predicted positive.
    requires_predicted_positives: bool = False
    # The tasks whose MLflow leaderboard shows it beside the search's metric.
    leaderboard_tasks: tuple[Task, ...] = ()
    shown_for_segments: bool = False
    # A job's history shows the first metric with this flag that the job logged.
    shown_in_job_history: bool = False

    @property
    def requires_probabilities(self) -> bool:
        return self.input == "probabilities"


# Tables show the metrics in this order. The first that `list_metric_names` returns is the loss.
_DEFINITIONS = (
    MetricDefinition(
        name="rmse",
        tasks=REGRESSION,
        greater_is_better=False,
        input="values",
        description="Root mean squared error, which weights large errors more. Lower is better.",
        shown_for_segments=True,
        shown_in_job_history=True,
    ),
    MetricDefinition(
        name="mae",
        tasks=REGRESSION,
        greater_is_better=False,
        input="values",
        description="Mean absolute error. Lower is better.",
        leaderboard_tasks=REGRESSION,
        shown_for_segments=True,
    ),
    MetricDefinition(
        name="r2",
        tasks=REGRESSION,
        greater_is_better=True,
        input="values",
        description="The fraction of the target's variance that is explained: 0 is none, 1 is all.",
        leaderboard_tasks=REGRESSION,
    ),
    MetricDefinition(
        name="cost",
        tasks=("binary",),
        greater_is_better=False,
        input="labels",
        description="The mean misclassification cost of a row. Lower is better.",
        requires_costs=True,
        shown_for_segments=True,
    ),
    MetricDefinition(
        name="log_loss",
        tasks=CLASSIFICATION,
        greater_is_better=False,
        input="probabilities",
        description="Cross-entropy, which penalizes confident wrong predictions. Lower is better.",
        aliases=("logloss",),
        shown_for_segments=True,
        shown_in_job_history=True,
    ),
    MetricDefinition(
        name="accuracy",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="labels",
        description="The fraction of rows that are classified correctly.",
        leaderboard_tasks=CLASSIFICATION,
        shown_for_segments=True,
    ),
    MetricDefinition(
        name="balanced_accuracy",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="labels",
        description="Accuracy with every class weighted equally.",
        tunes_threshold=True,
        shown_in_job_history=True,
    ),
    MetricDefinition(
        name="precision",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="labels",
        description="Of the rows predicted to have a label, the fraction that have it.",
        requires_predicted_positives=True,
    ),
    MetricDefinition(
        name="recall",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="labels",
        description="Of the rows that have a label, the fraction predicted to have it.",
        requires_predicted_positives=True,
    ),
    MetricDefinition(
        name="f1",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="labels",
        description="The harmonic mean of precision and recall, from 0 to 1.",
        tunes_threshold=True,
        requires_predicted_positives=True,
        leaderboard_tasks=("multiclass",),
    ),
    MetricDefinition(
        name="mcc",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="labels",
        description="Matthews correlation coefficient: 0 is chance, 1 is perfect.",
        tunes_threshold=True,
    ),
    MetricDefinition(
        name="roc_auc",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="probabilities",
        description="How well rows are ranked (area under the ROC curve): 0.5 is chance, 1 is "
        "perfect.",
        aliases=("auc",),
        leaderboard_tasks=("binary",),
        shown_for_segments=True,
    ),
    MetricDefinition(
        name="pr_auc",
        tasks=CLASSIFICATION,
        greater_is_better=True,
        input="probabilities",
        description="How well the rows with a label are ranked first (average precision). 1 is "
        "perfect.",
    ),
)
METRICS = {definition.name: definition for definition in _DEFINITIONS}


def list_metric_names(task: Task) -> tuple[str, ...]:
    """Return the metrics of `task` that need no misclassification costs, the loss first."""
    return tuple(
        name
        for name, definition in METRICS.items()
        if task in definition.tasks and not definition.requires_costs
    )


def list_leaderboard_metrics(task: Task) -> tuple[str, ...]:
    """Return the widely known metrics of `task`, which the leaderboard always shows."""
    return tuple(name for name in METRICS if task in METRICS[name].leaderboard_tasks)


def list_job_history_metrics() -> tuple[str, ...]:
    """Return the metrics that can summarize an evaluation job, in order of preference."""
    return tuple(name for name in METRICS if METRICS[name].shown_in_job_history)


def choose_metric(task: Task, name: str | None) -> str:
    """Return the metric that `name` or its alias names, or the loss of `task` if it is unset."""
    task_metrics = list_metric_names(task)
    if not name:
        return task_metrics[0]
    for definition in METRICS.values():
        if name in definition.aliases:
            name = definition.name
    if name not in task_metrics:
        raise InputError(
            f"--metric {name!r}{suggest_name(name, task_metrics)} is not a metric of a {task} "
            f"task. Use one of: {', '.join(task_metrics)}. Or set another --task."
        )
    return name


def convert_to_loss(metric: str, value: float) -> float:
    """Return `value`, negated if greater is better for `metric`, so that lower is always better."""
    return -value if METRICS[metric].greater_is_better else value
