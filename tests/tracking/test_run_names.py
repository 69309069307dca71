"""The scores and version prefixes in run names."""

import pytest

from ann_exp.monitoring.job_record import JobRecord
from ann_exp.results.registry import VersionState
from ann_exp.tracking.run_names import (
    format_job_run_name,
    format_scored_run_name,
    format_version_run_name,
)


@pytest.mark.parametrize(
    ("score", "expected"),
    [(0.46636, "0.4664 trial"), (122712.3, "122,712 trial"), (0, "0 trial"), (None, "trial")],
)
def test_name_starts_with_rounded_score(score, expected):
    assert format_scored_run_name("trial", score) == expected


@pytest.mark.parametrize("name", ["wide", "★ wide (version 1)", "★ v1 · wide", "v1 held · wide"])
def test_version_prefix_replaces_earlier_decorations(name):
    assert format_version_run_name(name, 2, VersionState.ROLLED_BACK) == "v2 rolled back · wide"


@pytest.mark.parametrize(
    ("input_name", "expected"),
    [
        ("customers_export_2027-04.csv.gz", "2027-04"),
        ("new.csv", "new"),
        ("export20270415.csv", "…20270415"),
    ],
)
def test_job_name_starts_with_end_of_input(input_name, expected):
    job = JobRecord(
        at="2027-05-01T08:00:00+00:00",
        kind="predict",
        version=2,
        input=input_name,
        rows=10,
        drifted=["age"],
        verdict="",
        metric=None,
        score=None,
        run_id="",
    )
    assert format_job_run_name(job) == f"{expected} drifted · 2027-05-01 predict v2"
