"""The monitoring timeline of a registered model: evaluation scores above, drift counts below.

Jobs are evenly spaced along the x axis, because a month's jobs often run within minutes.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.monitoring.degradation import DEGRADED_VERDICTS
from ann_exp.monitoring.drift import OUTPUT_KEY
from ann_exp.monitoring.job_record import JobRecord
from ann_exp.reporting.plots.figures import (
    BLUE,
    GREY,
    ORANGE,
    Margins,
    create_axes,
    render_figure,
)
from ann_exp.reporting.plots.labels import shorten_label

MAX_JOB_COUNT = 120
MAX_TICK_COUNT = 12
MAX_VERSION_LABEL_COUNT = 25  # A version that spans less of the axis gets no label.
JOB_MARKERS = {"predict": "s", "evaluate": "o"}

type LegendHandles = dict[str, Artist | Container]  # by label


def render_job_timeline(
    model_name: str,
    jobs: Sequence[JobRecord],
    test_scores: Mapping[int, MetricEstimates],
    image_format: str = "",
) -> bytes:
    """Plot the latest `jobs` against `test_scores`, the holdout scores by version number."""
    draw_figure = partial(_draw_timeline, model_name, jobs[-MAX_JOB_COUNT:], test_scores)
    return render_figure(draw_figure, image_format)


def _draw_timeline(
    model_name: str, jobs: Sequence[JobRecord], test_scores: Mapping[int, MetricEstimates]
) -> Figure:
    metric = next((job.metric for job in reversed(jobs) if job.metric), "score")
    figure, score_axes = create_axes(
        f"{shorten_label(model_name)} over time",
        y_label=f"{metric}, with 95% interval",
        size=(6.0, 2.6),
        margins=Margins(left=1.0, bottom=2.6, right=2.0),
    )
    left, bottom, width, height = score_axes.get_position().bounds
    drift_bounds = (left, bottom - 0.52 * height, width, 0.4 * height)
    drift_axes = figure.add_axes(drift_bounds, sharex=score_axes)
    handles = _plot_evaluation_scores(score_axes, jobs, metric)
    handles |= _plot_version_spans(score_axes, jobs, test_scores, metric)
    handles |= _plot_drift_counts(drift_axes, jobs)
    _label_jobs(drift_axes, jobs)
    score_axes.tick_params(labelbottom=False)
    score_axes.margins(y=0.15)
    score_axes.legend(handles.values(), handles.keys(), loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _plot_evaluation_scores(axes: Axes, jobs: Sequence[JobRecord], metric: str) -> LegendHandles:
    handles: LegendHandles = {}
    for index, job in enumerate(jobs):
        if not job.score or job.metric != metric:
            continue
        value, low, high = job.score
        errors = [[value - low], [high - value]]
        if job.verdict in DEGRADED_VERDICTS:
            handle = axes.errorbar(index, value, errors, fmt="X", color=ORANGE)
            handles["evaluation: degraded"] = handle
        else:
            handles["evaluation"] = axes.errorbar(index, value, errors, fmt="o", color=BLUE)
    return handles


def _plot_version_spans(
    axes: Axes, jobs: Sequence[JobRecord], test_scores: Mapping[int, MetricEstimates], metric: str
) -> LegendHandles:
    """Mark each run of consecutive `jobs` of one version, with that version's holdout score."""
    handles: LegendHandles = {}
    for version, index_group in groupby(range(len(jobs)), lambda index: jobs[index].version):
        indices = list(index_group)
        first_index = indices[0]
        last_index = indices[-1]
        axes.axvline(first_index - 0.5, color=GREY, linewidth=0.5)
        if last_index - first_index >= len(jobs) // MAX_VERSION_LABEL_COUNT:
            transform = axes.get_xaxis_transform()
            axes.text(
                first_index - 0.4, 0.98, f"v{version}", transform=transform, va="top", color=GREY
            )
        test_score = test_scores.get(version, {}).get(metric)
        if test_score:
            handles["at training"] = axes.hlines(
                test_score.value, first_index - 0.5, last_index + 0.5, colors=GREY, linestyles=":"
            )
    return handles


def _plot_drift_counts(axes: Axes, jobs: Sequence[JobRecord]) -> LegendHandles:
    """Plot the number of drifted columns of each of `jobs`, and a cross for a failed job."""
    handles: LegendHandles = {}
    for kind, marker in JOB_MARKERS.items():
        indices = [i for i, job in enumerate(jobs) if job.kind == kind and job.rows is not None]
        if indices:
            drift_counts = [len(set(jobs[i].drifted) - {OUTPUT_KEY}) for i in indices]
            lines = axes.plot(indices, drift_counts, marker, color=GREY, ms=5, clip_on=False)
            handles[f"{kind} job"] = lines[0]
    failed_indices = [i for i, job in enumerate(jobs) if job.rows is None]
    if failed_indices:
        zeros = np.zeros(len(failed_indices))
        lines = axes.plot(failed_indices, zeros, "x", color=ORANGE, clip_on=False)
        handles["did not finish"] = lines[0]
    axes.set(ylabel="columns\nwith drift", ylim=(0, max(axes.get_ylim()[1], 1)))
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    return handles


def _label_jobs(axes: Axes, jobs: Sequence[JobRecord]) -> None:
    """Label the x axis of `axes` with the start times of evenly spaced `jobs`."""
    ticks = range(0, len(jobs), 1 + len(jobs) // MAX_TICK_COUNT)
    labels = [jobs[index].at[: len("YYYY-MM-DDTHH:MM")].replace("T", " ") for index in ticks]
    axes.set_xticks(ticks, labels, rotation=40, ha="right", size=8)
    axes.set(xlabel="jobs in order (UTC)", xlim=(-0.5, len(jobs) - 0.5))
