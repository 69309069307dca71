"""Duplicates and inferred entities stay in one split, and equal rows never merge a panel."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.serialization.archive import deserialize_record, serialize_record
from ann_exp.splitting.row_index import TRAIN, match_rows
from ann_exp.tracking.artifact_formats import ROW_INDEX_FORMAT, ROW_INDEX_RECORD
from tests.support import (
    find_public_table,
    get_holdout_positions,
    make_customers,
    make_dataset,
    make_reviews,
    make_store_sales,
)


def make_visits(person_count=150, seed=0, columns=("age", "income", "postcode")):
    """Return six visits of each person, indexed by person, with a random constant target."""
    random = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "age": random.integers(18, 80, person_count),
            "income": random.integers(20_000, 90_000, person_count),
            "postcode": [f"P{code}" for code in random.integers(500, size=person_count)],
            "height": random.integers(150, 190, person_count),
            "city": random.choice(list("abcdefghij"), person_count),
        }
    )[list(columns)].assign(left=random.choice(["yes", "no"], person_count))
    visits = people.loc[people.index.repeat(6)]
    return visits.assign(
        spend=random.normal(50, 15, len(visits)).round(2),
        items=random.integers(5, size=len(visits)),
    )


def make_duplicated_reviews(filler, filler_fraction):
    """Return reviews with random targets, indexed by original. Those with `filler` have none."""
    random = np.random.default_rng(0)
    originals = make_reviews(500).assign(
        colour=random.choice(list("rgbk"), 500), left=random.integers(2, size=500)
    )
    originals.loc[random.random(500) < filler_fraction, "review"] = filler
    copies = originals[originals.review != filler].sample(250, random_state=0)
    return pd.concat([originals, copies])


def make_device_days(is_binary, seed=0, sensor_count=2):
    """Return 30 days of 40 devices, indexed by device. All sensors read 0 on a fifth of them."""
    random = np.random.default_rng(seed)
    devices = np.arange(1_200) // 30 + 40 * seed
    is_active = random.random(1_200) > 0.2
    sensors = {f"s{n}": random.integers(1, 9_000, 1_200) * is_active for n in range(sensor_count)}
    target = random.integers(2, size=1_200) if is_binary else random.integers(1_500, 2_500, 1_200)
    columns = {"device_id": [f"D{n}" for n in devices], "day": np.arange(1_200) % 30}
    return pd.DataFrame(columns | sensors | {"left": target}, devices)


def split_frame(frame, **settings):
    return make_dataset(frame.reset_index(drop=True), **settings)


def assert_index_stays_together(frame, dataset):
    is_holdout = np.isin(np.arange(len(frame)), get_holdout_positions(dataset))
    assert not set(frame.index[is_holdout]) & set(frame.index[~is_holdout])
    assert is_holdout.mean() == pytest.approx(0.2, abs=0.04)
    entities = frame.index[dataset.texts.positions]
    for fold in dataset.splits:
        assert not set(entities[fold.train]) & set(entities[fold.validation])
    bootstrap_groups = pd.Series(dataset.test.group).groupby(
        frame.index[get_holdout_positions(dataset)]
    )
    assert bootstrap_groups.nunique().max() == 1


@pytest.mark.parametrize(
    ("filler", "filler_fraction"), [("", 0.08), ("", 0.4), ("no comment", 0.2)]
)
def test_duplicates_stay_together_beside_common_values(filler, filler_fraction):
    frame = make_duplicated_reviews(filler, filler_fraction)
    dataset = split_frame(frame)
    assert_index_stays_together(frame, dataset)
    assert np.bincount(dataset.train.group).max() <= 10


@pytest.mark.parametrize(
    "frame",
    [
        make_visits(),
        make_visits(columns=["income"]),
        make_visits(columns=["age", "height", "city"]),
        make_visits(2_000, columns=["age", "height", "postcode", "city"]),
        make_visits().assign(left=lambda visits: visits.index * 7_919 % 1_000 / 10),
        make_visits().assign(left=lambda visits: visits.index % 9 == 0),
        make_visits().assign(visit_id=np.arange(900) + 10_000),
        make_visits().sample(frac=0.4, random_state=0),
    ],
    ids=["three", "one", "coarse", "large", "regression", "rare", "row ids", "uneven"],
)
def test_rows_of_entity_without_id_stay_together(frame):
    dataset = split_frame(frame)
    assert_index_stays_together(frame, dataset)
    assert "count as one entity" in dataset.summary.notes[0]


def test_row_order_does_not_move_inferred_entities():
    frames = [make_visits(), make_visits().sample(frac=1, random_state=0)]
    first, second = (
        set(frame.index[get_holdout_positions(split_frame(frame))]) for frame in frames
    )
    assert first == second


def test_stored_entities_keep_split_label_on_new_visits():
    frame = make_visits()
    first = split_frame(frame)
    stored = serialize_record(ROW_INDEX_FORMAT, ROW_INDEX_RECORD, first.row_index)
    row_index = deserialize_record(ROW_INDEX_FORMAT, ROW_INDEX_RECORD, stored)
    later = pd.concat([frame.assign(spend=frame.spend + 0.5), make_visits(50, seed=1)])
    second = make_dataset(later.reset_index(drop=True), [(first.schema, row_index)])
    holdout_indices = get_holdout_positions(second)
    assert set(holdout_indices[holdout_indices < len(frame)]) == set(get_holdout_positions(first))


@pytest.mark.parametrize(
    "frame",
    [
        make_customers(2_000),
        make_store_sales(3_000).assign(
            left=lambda rows: (rows.store + rows.year) % 3, z=range(0, 9_000, 3)
        ),
        make_visits().assign(left=np.random.default_rng(0).integers(2, size=900)),
    ],
    ids=["independent rows", "exact cross", "varying target"],
)
def test_table_without_entities_has_no_entity_columns(frame):
    assert split_frame(frame).row_index.identity.entity_columns == ()


def test_correlated_columns_are_not_entities():
    dataset = make_dataset(find_public_table("penguins_raw"), target="Species")
    assert dataset.row_index.identity.entity_columns == ()


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("sensor_count", [2, 12])
def test_all_zero_days_do_not_chain_devices(is_binary, sensor_count):
    frame = make_device_days(is_binary, sensor_count=sensor_count)
    dataset = split_frame(frame)
    assert_index_stays_together(frame, dataset)
    assert len(np.unique(dataset.train.group)) >= 28
    other_devices = make_device_days(is_binary, 1, sensor_count).reset_index(drop=True)
    matches = match_rows(dataset.row_index, dataset.schema, make_table_from_frame(other_devices))
    assert TRAIN not in matches.same
    assert TRAIN not in matches.related[other_devices.s0 == 0]


def test_all_zero_rows_without_id_are_in_both_splits():
    frame = make_device_days(is_binary=True, sensor_count=12).drop(columns=["device_id", "day"])
    is_zero = ~split_frame(frame).test.features.any(axis=1)
    assert is_zero.mean() == pytest.approx(0.2, abs=0.08)


def test_format_2_row_hashes_have_no_entities():
    format_2_content = {"rule": {"counted": False}}
    upgraded = ROW_INDEX_FORMAT.migrate(2, format_2_content)
    assert upgraded["rule"]["entity_columns"] == ()
    assert len(upgraded["entities"]) == 0
