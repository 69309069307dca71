"""Leakage in what a model derives from columns: words, date parts, durations and crosses."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.errors import InputError
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix, read_target
from ann_exp.validation.leakage import find_leakage
from ann_exp.validation.leakage_findings import Severity
from tests.support import make_customers, make_dataset, make_reviews

ROW_COUNT = 600
CLASSIFICATION = make_customers(ROW_COUNT)
REGRESSION = make_customers(ROW_COUNT, task="regression")
HAS_LEFT = (CLASSIFICATION.left == "Yes").to_numpy()
UNIFORM = np.random.default_rng(1).random(ROW_COUNT)
DAYS = np.random.default_rng(2).integers(1, 300, ROW_COUNT)
JOINED = pd.to_datetime(CLASSIFICATION.joined)
NOTES = make_reviews(ROW_COUNT, seed=3).review  # Unrelated to the customers' targets.


def append_where(texts, mask, suffix, other_suffix=""):
    return texts + np.where(mask, suffix, other_suffix)


def add_to_joined(amounts, unit="D"):
    return JOINED + pd.to_timedelta(amounts, unit)


def list_suspicious_columns(frame, **settings):
    return make_dataset(frame, **settings).summary.suspicious_columns


@pytest.mark.parametrize(
    "notes",
    [
        append_where(NOTES, HAS_LEFT, " account closed", " account active"),
        append_where(NOTES, HAS_LEFT & (UNIFORM < 0.7), " refund sent"),
        append_where(NOTES, HAS_LEFT ^ (UNIFORM < 0.003), " closed", " active"),
        append_where(NOTES, HAS_LEFT, " refCLOS", " refOPEN") + DAYS.astype(str),
        append_where(make_reviews(ROW_COUNT, 3, "chinese").review, HAS_LEFT, "解约", "续费"),
        append_where(
            NOTES[DAYS % 40].str[:9].to_numpy(object), HAS_LEFT & (UNIFORM < 0.7), " gone"
        ),
    ],
    ids=["label", "phrase", "noisy label", "inside a code", "unspaced", "wordy category"],
)
def test_term_of_one_class_raises_until_dropped_or_kept(notes):
    frame = CLASSIFICATION.assign(note=notes)
    with pytest.raises(InputError, match=r"'note' contains .*--drop note.*--keep note"):
        make_dataset(frame)
    assert list_suspicious_columns(frame, keep="note") == []
    assert list_suspicious_columns(frame, drop="note") == []


def test_class_name_in_text_raises_in_multiclass_task():
    frame = make_customers(ROW_COUNT, task="multiclass")
    with pytest.raises(InputError, match="'note' contains"):
        make_dataset(frame.assign(note=NOTES + " risk " + frame.left.str[:3]))


def test_term_in_long_texts_raises_with_rare_class():
    frame = make_customers(4_000).assign(left=np.arange(4_000) % 70 == 0)
    notes = (make_reviews(4_000, seed=3).review + " ") * 12 + ["z" * (n % 41) for n in range(4_000)]
    with pytest.raises(InputError, match="'note' contains 'chargeback'"):
        make_dataset(frame.assign(note=append_where(notes, frame.left, " chargeback")))


def test_term_that_marks_zero_target_raises_in_regression():
    frame = REGRESSION.assign(
        left=REGRESSION.left * HAS_LEFT, note=append_where(NOTES, HAS_LEFT, " paid")
    )
    with pytest.raises(InputError, match="'note' contains 'paid'"):
        make_dataset(frame)


@pytest.mark.parametrize(
    "format_amount",
    [
        "paid ${:,.2f} today".format,
        "paid {:.0f} today".format,
        lambda amount: f"bezahlt {amount:.2f}".replace(".", ","),
        lambda amount: f"paid {amount * 100:.0f} cents",
    ],
)
def test_target_value_in_text_raises(format_amount):
    notes = "order " + DAYS.astype(str) + " " + NOTES + " " + REGRESSION.left.map(format_amount)
    with pytest.raises(InputError, match="'note' contains a number"):
        make_dataset(REGRESSION.assign(note=notes))


@pytest.mark.parametrize(
    "frame",
    [
        CLASSIFICATION.assign(
            note=append_where(NOTES, HAS_LEFT & (UNIFORM < 0.25), " refund sent")
        ),
        CLASSIFICATION.assign(note=np.where(HAS_LEFT & (UNIFORM < 0.7), "closed", DAYS % 3)),
        REGRESSION.assign(
            note=append_where(NOTES, UNIFORM < 0.3, " paid " + REGRESSION.left.astype(str))
        ),
        make_reviews(1_500).rename(columns={"review": "note"}),
    ],
    ids=["phrase", "level", "number", "separable"],
)
def test_ambiguous_evidence_is_suspicious(frame):
    assert list_suspicious_columns(frame) == ["note"]


def test_predictive_text_with_label_noise_has_no_findings():
    reviews = make_reviews(ROW_COUNT)
    flipped_labels = reviews.left.map({"Yes": "No", "No": "Yes"})
    noisy_labels = reviews.left.where(UNIFORM > 0.08, flipped_labels)
    assert list_suspicious_columns(reviews.assign(left=noisy_labels)) == []


def test_unrelated_text_and_overlapping_durations_have_no_findings():
    assert (
        list_suspicious_columns(
            CLASSIFICATION.assign(note=NOTES, seen=add_to_joined(DAYS + 99 * HAS_LEFT))
        )
        == []
    )


def test_unrelated_numbers_in_target_range_have_no_findings():
    assert (
        list_suspicious_columns(
            REGRESSION.assign(note=NOTES + " order " + (DAYS + 850).astype(str))
        )
        == []
    )


@pytest.mark.parametrize(
    ("dates", "part_name"),
    [
        (add_to_joined(np.where(HAS_LEFT, 23, 9), "h"), "time of day"),
        (add_to_joined(np.where(HAS_LEFT, 6, DAYS % 5) - JOINED.dt.day_of_week), "weekday"),
    ],
)
def test_date_part_that_determines_class_raises(dates, part_name):
    with pytest.raises(InputError, match=f"'updated' has a {part_name}"):
        make_dataset(CLASSIFICATION.assign(updated=dates))


@pytest.mark.parametrize(
    "target", [DAYS > 100, DAYS * 24.0, DAYS // 7 * 1.0], ids=["class", "hours", "weeks"]
)
def test_duration_that_determines_target_raises(target):
    frame = CLASSIFICATION.assign(ended=add_to_joined(DAYS), left=target)
    with pytest.raises(InputError, match="'joined', 'ended' differ by a duration"):
        make_dataset(frame)
    assert list_suspicious_columns(frame, keep=["joined", "ended"]) == []


@pytest.mark.parametrize(
    ("new_values", "existing_name"),
    [
        (np.where((CLASSIFICATION.member == "yes") ^ HAS_LEFT, "a", "b"), "member"),
        (CLASSIFICATION.income - DAYS * HAS_LEFT, "income"),
    ],
)
def test_pair_that_determines_class_is_suspicious(new_values, existing_name):
    assert set(list_suspicious_columns(CLASSIFICATION.assign(later=new_values))) == {
        existing_name,
        "later",
    }


def test_attributes_of_entities_with_constant_target_have_no_findings():
    people = CLASSIFICATION.assign(street=CLASSIFICATION.index.map("s{}".format), note=NOTES)
    assert list_suspicious_columns(people.iloc[np.arange(ROW_COUNT) // 6].assign(spend=DAYS)) == []


def test_series_that_differ_in_scale_have_no_findings():
    levels = np.random.default_rng(0).normal(size=60)[DAYS % 60]
    frame = REGRESSION.assign(series=[f"s{day % 60}" for day in DAYS], left=levels + 0.8 * UNIFORM)
    assert list_suspicious_columns(frame) == []


def test_find_leakage_returns_stop_finding_without_raising():
    frame = CLASSIFICATION.assign(refund=CLASSIFICATION.income * HAS_LEFT)
    schema = make_dataset(frame, keep="refund").schema
    table = make_table_from_frame(frame)
    (finding,) = find_leakage(
        schema,
        table,
        features=parse_feature_matrix(schema.features, table),
        target=read_target(schema.target, table),
        kept=(),
    )
    assert (finding.columns, finding.severity) == (("refund",), Severity.STOP)
