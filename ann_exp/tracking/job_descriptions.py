"""Show scoring jobs in the MLflow UI: in their runs' names, and in a table above those runs."""

from collections.abc import Sequence

from ann_exp.escaping import escape_markdown
from ann_exp.monitoring.job_record import JobRecord
from ann_exp.tracking.experiment_descriptions import EXPAND_HINT, update_experiment_description
from ann_exp.tracking.job_history import build_job_record, search_jobs
from ann_exp.tracking.markdown import format_link, format_table
from ann_exp.tracking.run_names import format_job_run_name
from ann_exp.tracking.store import Store
from ann_exp.tracking.ui_paths import get_run_path

MAX_DESCRIBED_JOB_COUNT = 8
MAX_INPUT_LENGTH = 48


def describe_job(store: Store, run_id: str) -> None:
    """Name the ended job `run_id` after its outcome, and update its experiment's table of jobs."""
    run = store.client.get_run(run_id)
    store.client.update_run(run_id, name=format_job_run_name(build_job_record(run)))
    experiment_id = run.info.experiment_id
    jobs = search_jobs(store, [experiment_id], max_count=MAX_DESCRIBED_JOB_COUNT)
    if jobs:
        status = f"{_format_latest_job(jobs[0])}\n\n{_format_job_table(experiment_id, jobs)}"
        update_experiment_description(store, experiment_id, status=status)


def _format_latest_job(job: JobRecord) -> str:
    """Describe `job` without its input, whose escaped name would be unreadable as plain text."""
    score = f", {job.metric} {job.score.format_value()}" if job.score else ""
    summary = f"{job.kind} with v{job.version} on {job.date}, {job.outcome}{score}"
    return f"Latest job: {summary}. {EXPAND_HINT}"


def _format_job_table(experiment_id: str, jobs: Sequence[JobRecord]) -> str:
    rows = [["Date (UTC)", "Input", "Job", "Version", "Verdict", "Score"]]
    for job in jobs:
        path = get_run_path(experiment_id, job.run_id)
        rows.append(
            [
                job.date,
                format_link(job.shorten_input(MAX_INPUT_LENGTH), path),
                escape_markdown(job.kind),
                str(job.version),
                escape_markdown(job.outcome),
                escape_markdown(f"{job.metric} {job.score}") if job.score else "",
            ]
        )
    return format_table(rows)
