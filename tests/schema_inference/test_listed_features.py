"""--feature leaves the other columns out of the model, and leaves the holdout alone."""

import pytest

from ann_exp.errors import InputError
from tests.support import get_holdout_positions, make_customers, make_dataset


def test_unlisted_columns_are_left_out_and_ids_are_carried():
    schema = make_dataset(make_customers(), feature=["Age", "country"]).schema
    assert list(schema.names) == ["age", "country"]
    assert schema.ids == ("customer_id",)


@pytest.mark.parametrize("split", [{}, {"time": "joined"}])
@pytest.mark.parametrize("omitted_columns", [[], ["customer_id"]])
def test_holdout_does_not_depend_on_features(split, omitted_columns):
    frame = make_customers().drop(columns=omitted_columns)
    expected = get_holdout_positions(make_dataset(frame, **split))
    actual = get_holdout_positions(make_dataset(frame, feature=["age", "income"], **split))
    assert list(actual) == list(expected)


def test_drop_overrides_feature():
    dataset = make_dataset(make_customers(), feature=["age", "income"], drop="income")
    assert list(dataset.schema.names) == ["age"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature": "agee"}, "'agee'.*which --feature names"),
        ({"feature": ["age", "left"]}, "is the target"),
        ({"feature": ["age", "customer_id"]}, "is an id.*--kind"),
        ({"feature": ["age", "income"], "weight": "age"}, "is the --weight"),
    ],
)
def test_column_that_cannot_be_a_feature_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        make_dataset(make_customers(), **settings)
