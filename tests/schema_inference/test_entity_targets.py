"""Rows form an entity if their targets are similar, unless a feature's value explains that."""

import numpy as np
import pandas as pd
import pytest

from tests.support import get_holdout_positions, make_customers, make_dataset

PERSON_COUNT = 150
VISIT_COUNT = 6


def make_visits(person_effect_scale, seed=0):
    """Return the visits of each person, indexed by person. The target varies between visits."""
    random = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "height": random.normal(170, 10, PERSON_COUNT).round(),
            "age": random.integers(20, 80, PERSON_COUNT),
            "postcode": random.integers(10_000, 99_999, PERSON_COUNT),
            "left": random.normal(120, person_effect_scale, PERSON_COUNT),
        }
    )
    visits = people.loc[people.index.repeat(VISIT_COUNT)]
    doses = random.normal(size=len(visits)).round(2)
    noise = random.normal(0, 2, len(visits))
    return visits.assign(dose=doses, left=(visits.left + 3 * doses + noise).round(1))


def list_entity_columns(frame):
    return [column.name for column in make_dataset(frame).row_index.identity.entity_columns]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("person_effect_scale", [5, 10])
def test_entities_with_similar_targets_stay_in_one_split(person_effect_scale, seed):
    visits = make_visits(person_effect_scale, seed)
    dataset = make_dataset(visits.reset_index(drop=True))
    is_holdout = np.isin(np.arange(len(visits)), get_holdout_positions(dataset))
    assert not set(visits.index[is_holdout]) & set(visits.index[~is_holdout])


def test_people_with_unrelated_targets_are_not_entities():
    assert list_entity_columns(make_visits(0).reset_index(drop=True)) == []


def test_date_with_pure_range_is_not_entity():
    frame = make_customers(1_400)
    days = np.random.default_rng(1).integers(np.where(frame.left == "Yes", 120, 30))
    dates = pd.Timestamp("2025-06-30") - pd.to_timedelta(days, "D")
    assert list_entity_columns(frame.assign(last_invoice=dates)) == []


def test_dates_of_trend_are_not_entities():
    random = np.random.default_rng(0)
    days = np.arange(300).repeat(4)
    frame = pd.DataFrame(
        {
            "date": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D"),
            "temperature": random.normal(15, 5, 300).round(1)[days],
            "price": random.normal(size=len(days)),
            "left": random.normal(days, 20),
        }
    )
    assert list_entity_columns(frame) == []
