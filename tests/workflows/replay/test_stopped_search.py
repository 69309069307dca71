"""Register and reproduce a refitted forecast whose only trial was stopped by the timeout."""

import pytest

import ann_exp
from ann_exp.errors import InputError
from tests.support import QUICK_OPTIONS, make_customers

CUSTOMERS = make_customers(task="regression").sort_values("joined")
TRAINING_ROWS = CUSTOMERS[:320]
TEST_ROWS = CUSTOMERS[320:]


@pytest.fixture(scope="module")
def search(module_directory):
    TEST_ROWS.to_csv("later.csv", index=False)
    options = QUICK_OPTIONS | {"trials": 1, "network": {"early_stopping": False}}
    options["space"] = options["space"] | {"epochs": 100_000}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ann_exp.tuning.search_loop._GRACE_SECONDS", 0.1)
        return ann_exp.train(
            TRAINING_ROWS,
            target="left",
            name="sales",
            test_data="later.csv",
            time="joined",
            refit=True,
            timeout=0.01,
            register=False,
            **options,
        )


@pytest.fixture(scope="module")
def registered(search):
    return ann_exp.register("sales", search.run_id, TRAINING_ROWS, quiet=True)


def test_register_adds_the_first_version_with_the_same_scores(search, registered):
    assert "stopped" in set(search.leaderboard.state)
    assert (registered.version, registered.refit) == (1, True)
    assert registered.test == search.test
    assert ann_exp.models("sales")[0].settings["split"] == {"time": "joined"}


def test_stopped_trial_is_trained_to_the_same_epoch(registered):
    result = ann_exp.reproduce("sales/1", TRAINING_ROWS[::-1], quiet=True)
    assert (result.matches, result.max_difference, result.rows) == (True, 0, 400)


def test_in_memory_table_must_be_passed_again(registered):
    with pytest.raises(InputError, match="in-memory table, which is not stored"):
        ann_exp.reproduce("sales/1")


def test_other_test_file_is_refused(registered):
    with pytest.raises(InputError, match="It has 79 rows, and the record has 80"):
        ann_exp.reproduce("sales/1", TRAINING_ROWS, test_data=TEST_ROWS[1:])
