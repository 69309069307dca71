"""Variants of one table share its holdout, and its rows have the same keys in all of them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ann_exp.splitting.comparison_keys import compute_comparison_keys
from ann_exp.splitting.holdout import MAX_HOLDOUT_GROWTH
from tests.support import get_holdout_positions, make_customers, make_dataset

FEATURES = ["age", "income", "country", "member", "joined"]
TASKS = st.sampled_from(["binary", "multiclass", "regression"])


@st.composite
def draw_variant_settings(draw):
    selected = draw(st.lists(st.sampled_from(FEATURES), min_size=1, max_size=4, unique=True))
    kinds = [{}, {"age": "category"}, {"member": "category"}, {"joined": "text"}]
    selection = {"features": selected}
    if draw(st.booleans()):
        selection = {"drop": [name for name in FEATURES if name not in selected]}
    return selection | {
        "columns": draw(st.sampled_from(kinds)),
        "missing": draw(st.sampled_from([{}, {"age": ["30", "31"]}, {"country": ["France"]}])),
        "seed": draw(st.integers(0, 3)),
        "keep": FEATURES,
    }


def make_table(layout, seed, task):
    frame = make_customers(300, seed, task)
    if layout == "duplicates":
        frame = pd.concat([frame, frame[:80]], ignore_index=True).drop(columns="customer_id")
    if layout == "few distinct rows":
        frame = frame.drop(columns="customer_id").assign(
            age=30 + frame.age // 30,
            income=frame.income // 3000 * 1000.5,
            joined=frame.joined.str[:4] + "-01-15",
        )
    return frame


def get_holdout(dataset):
    return set(get_holdout_positions(dataset))


def get_keys(dataset):
    table = dataset.holdout.table.take(dataset.holdout.indices)
    keys = compute_comparison_keys(dataset.key_schema, table)
    return keys.content_hashes + keys.id_hashes


def assert_duplicates_stay_together(dataset):
    row_index = dataset.row_index
    labels = pd.Series(row_index.split_labels).groupby(row_index.duplicate_keys)
    assert labels.nunique().max() == 1


@pytest.mark.parametrize("layout", ["distinct rows", "duplicates", "few distinct rows"])
@settings(max_examples=15)
@given(variant_settings=draw_variant_settings(), seed=st.integers(0, 5), task=TASKS)
def test_variant_keeps_default_holdout_and_row_keys(layout, variant_settings, seed, task):
    frame = make_table(layout, seed, task)
    default = make_dataset(frame, keep=FEATURES)
    variant = make_dataset(frame, **variant_settings)

    assert_duplicates_stay_together(variant)
    shared = get_holdout(default) & get_holdout(variant)
    # A row may change sets only if the variant links it to a row that is not its duplicate.
    link_keys = [variant.row_index.duplicate_keys]
    if task == "regression":
        link_keys.append(frame.left)
    row_numbers = frame.groupby(list(frame)).ngroup()
    is_linked = sum(row_numbers.groupby(keys).transform("nunique") > 1 for keys in link_keys)
    assert all(is_linked[position] for position in get_holdout(default) ^ get_holdout(variant))
    assert len(shared) >= 0.9 * len(default.test)
    default_keys = dict(zip(get_holdout_positions(default), get_keys(default), strict=True))
    variant_keys = dict(zip(get_holdout_positions(variant), get_keys(variant), strict=True))
    assert all(default_keys[position] == variant_keys[position] for position in shared)


@pytest.mark.parametrize("layout", ["distinct rows", "duplicates", "few distinct rows"])
@pytest.mark.parametrize("variant_settings", [{}, {"features": ["income", "member"]}])
def test_row_keys_ignore_row_order_and_spelling(layout, variant_settings, tmp_path):
    frame = make_table(layout, 0, "binary")
    respelled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    respelled["country"] = respelled.country.str.upper()
    respelled["member"] = respelled.member == "yes"
    respelled.rename(columns=str.title).to_csv(
        tmp_path / "a.csv", sep=";", decimal=",", index=False
    )
    expected = get_keys(make_dataset(frame, **variant_settings))
    actual = get_keys(make_dataset(tmp_path / "a.csv", **variant_settings))
    np.testing.assert_array_equal(np.sort(actual), np.sort(expected))


def make_twins(twin_count):
    """Return a table in which `twin_count` rows equal another in all columns but `noise`."""
    frame = make_customers(1_000).drop(columns="customer_id")
    frame["store_id"] = [f"s{index % 40}" for index in range(len(frame))]
    frame = pd.concat([frame, frame[:twin_count]], ignore_index=True)
    return frame.assign(noise=np.random.default_rng(1).normal(size=len(frame)))


def split_twins(frame, previous_splits=(), **settings):
    # A learned entity turns off entity inference, which would keep the twins together anyway.
    return make_dataset(frame, previous_splits, columns={"store_id": "category"}, **settings)


@pytest.mark.parametrize("split", [{}, {"random_state": 0}])
def test_few_new_duplicates_move_to_the_holdout(split):
    frame = make_twins(20)
    variant = split_twins(frame, drop="noise", split=split)
    assert_duplicates_stay_together(variant)
    assert get_holdout(split_twins(frame, split=split)) < get_holdout(variant)


def test_many_new_duplicates_keep_the_holdout_near_its_size():
    frame = make_twins(1_000)
    default = split_twins(frame)
    variant = split_twins(frame, drop="noise")
    assert_duplicates_stay_together(variant)
    assert len(variant.test) == pytest.approx((1 + MAX_HOLDOUT_GROWTH) * len(default.test), abs=4)
    assert len(get_holdout(default) & get_holdout(variant)) > len(default.test) / 2


def test_champion_training_rows_never_move_to_the_holdout():
    frame = make_twins(20)
    champion = split_twins(frame)
    variant = split_twins(frame, [(champion.schema, champion.row_index)], drop="noise")
    assert_duplicates_stay_together(variant)
    assert get_holdout(variant) < get_holdout(champion)


def test_column_with_ambiguous_format_has_the_same_keys_however_it_is_resolved():
    frame = make_customers().assign(due=["03/04/2024", "05/06/2024", "07/08/2024", "x"] * 100)
    as_category = make_dataset(frame, columns={"due": "category"})
    as_text = make_dataset(frame, columns={"due": "text"}, missing={"due": "x"})
    np.testing.assert_array_equal(get_keys(as_category), get_keys(as_text))


def test_column_declared_an_id_leaves_the_holdout_alone():
    frame = make_customers()
    variant = make_dataset(frame, columns={"income": "id"})
    np.testing.assert_array_equal(get_keys(variant), get_keys(make_dataset(frame)))
