"""The holdout and the folds of `split_dataset`, and the dataset of a refit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from ann_exp.config.loading import load_experiment
from ann_exp.errors import InputError
from ann_exp.ingestion.tables import ingest_tables, read_experiment_table
from ann_exp.splitting.refit_dataset import make_refit_dataset
from tests.support import get_holdout_positions, make_customers, make_dataset

ROW_COUNT = 400
HOLDOUT_SIZE = ROW_COUNT // 5
CUSTOMERS = make_customers(ROW_COUNT)


def get_holdout_ids(frame, previous_splits=(), **settings):
    dataset = make_dataset(frame, previous_splits, **settings)
    return set(frame.customer_id.iloc[get_holdout_positions(dataset)])


def test_holdout_is_stratified():
    test = make_dataset(CUSTOMERS).test
    assert len(test) == HOLDOUT_SIZE
    assert test.target.sum() == round((CUSTOMERS.left == "Yes").sum() / 5)


def test_folds_are_stratified():
    dataset = make_dataset(CUSTOMERS)
    assert np.ptp([dataset.train.target[fold.validation].sum() for fold in dataset.splits]) <= 1


def test_holdout_is_independent_of_seed():
    assert get_holdout_ids(CUSTOMERS, seed=7) == get_holdout_ids(CUSTOMERS)


def test_holdout_is_independent_of_row_order():
    assert get_holdout_ids(CUSTOMERS.sample(frac=1, random_state=0)) == get_holdout_ids(CUSTOMERS)


@pytest.mark.parametrize("drop", ["age", ["joined", "member"]])
def test_holdout_is_independent_of_dropped_columns(drop):
    assert get_holdout_ids(CUSTOMERS, drop=drop) == get_holdout_ids(CUSTOMERS)


@pytest.mark.parametrize(
    ("settings", "edited_columns"),
    [({}, ["age", "income"]), ({"drop": "customer_id"}, ["age"])],
    ids=["by id", "by partial hash"],
)
def test_edited_rows_keep_split_label(settings, edited_columns):
    first = make_dataset(CUSTOMERS, **settings)
    first_ids = get_holdout_ids(CUSTOMERS, **settings)
    edited = pd.concat([CUSTOMERS.iloc[60:], make_customers(150, seed=1)])
    edited = edited.sample(frac=1, random_state=0)
    edited["new_column"] = np.arange(len(edited)) % 7
    edited[edited_columns] += 1
    second_ids = get_holdout_ids(edited, [(first.schema, first.row_index)], **settings)
    assert second_ids & set(CUSTOMERS.customer_id) == first_ids & set(edited.customer_id)
    assert len(second_ids) == pytest.approx(len(edited) / 5, abs=2)


@pytest.mark.parametrize("split", [{}, {"random_state": 1}, {"time": "joined"}, {"folds": 1}])
def test_duplicates_stay_in_one_split(split):
    frame = pd.concat([CUSTOMERS] * 3, ignore_index=True)
    dataset = make_dataset(frame.assign(customer_id=np.arange(len(frame))), split=split)
    features = dataset.train.features
    pairs = [(features, dataset.test.features)]
    pairs += [(features[fold.train], features[fold.validation]) for fold in dataset.splits]
    for training_rows, evaluation_rows in pairs:
        assert len(evaluation_rows) > 0
        assert not set(map(tuple, training_rows)) & set(map(tuple, evaluation_rows))


def test_equal_rows_are_distinct_if_combinations_are_few():
    test = make_dataset(CUSTOMERS[["country", "member", "left"]]).test
    combination_count = CUSTOMERS.country.nunique() * CUSTOMERS.member.nunique()
    assert len(test) == HOLDOUT_SIZE
    assert len(np.unique(test.features, axis=0)) == combination_count


def test_group_stays_in_one_split():
    shop_count = 23
    frame = CUSTOMERS.assign(shop=np.arange(ROW_COUNT) % shop_count)
    dataset = make_dataset(frame, split={"group": "shop"})
    holdout_indices = get_holdout_positions(dataset)
    holdout_shops = set(frame.shop[holdout_indices])
    assert not holdout_shops & set(frame.shop.drop(holdout_indices))
    assert len(np.unique(dataset.train.group)) == shop_count - len(holdout_shops)


def test_too_few_groups_raise():
    with pytest.raises(InputError, match="too few groups"):
        make_dataset(CUSTOMERS, split={"group": "country"})


def test_time_split_trains_on_earlier_rows():
    dataset = make_dataset(CUSTOMERS, split={"time": "joined"})
    feature_index = dataset.schema.feature_slices[dataset.schema.names.index("joined")].start
    days = dataset.train.features[:, feature_index]
    assert days.max() < dataset.test.features[:, feature_index].min()
    assert len(dataset.splits) == 5
    for fold in dataset.splits:
        assert days[fold.train].max() < days[fold.validation].min()


def test_random_state_matches_train_test_split():
    train, test = train_test_split(CUSTOMERS, test_size=0.25, random_state=7)
    dataset = make_dataset(CUSTOMERS, split={"holdout": 0.25, "random_state": 7, "folds": 1})
    assert get_holdout_positions(dataset).tolist() == test.index.tolist()
    assert dataset.train.features[:, 1].tolist() == train.income.tolist()
    last_fifth = range(len(train) * 4 // 5, len(train))
    assert dataset.splits[0].validation.tolist() == list(last_fifth)


def test_overlap_with_test_file_is_reported_and_kept():
    dataset = make_dataset(CUSTOMERS, test=pd.concat([CUSTOMERS[:10], make_customers(30, seed=1)]))
    assert len(dataset.train) == ROW_COUNT
    assert len(dataset.test) == 40
    assert "10 of the 40 test rows" in dataset.summary.notes[0]


def test_rows_with_missing_target_are_counted():
    dataset = make_dataset(CUSTOMERS.assign(left=["", "NaN", *CUSTOMERS.left[2:]]))
    assert dataset.summary.notes == [
        "2 rows of the DataFrame without a target: left out. It was 'NaN'."
    ]


def test_rare_class_warns():
    dataset = make_dataset(CUSTOMERS.assign(left=[*["odd"] * 5, *CUSTOMERS.left[5:]]))
    assert dataset.summary.warnings == ["Too rare to judge, with under 10 rows: class 'odd'."]


def test_refit_dataset_trains_on_every_row_without_leakage_check():
    experiment = load_experiment(None, {"target": "left"})
    table = read_experiment_table(experiment, CUSTOMERS.assign(leak=CUSTOMERS.left))
    ingested = ingest_tables(experiment, table, None)
    assert len(make_refit_dataset(experiment, ingested, ingested.rows).train) == ROW_COUNT
