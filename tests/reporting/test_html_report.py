import pandas as pd

from ann_exp.reporting.html_report import MAX_LEADERBOARD_ROW_COUNT, make_leaderboard_table


def make_leaderboard():
    """Return 20 trials whose rmse rises with their number, of which trial 1 was pruned."""
    return pd.DataFrame(
        {
            "run": [f"trial {number}" for number in range(20)],
            "state": ["pruned" if number == 1 else "complete" for number in range(20)],
            "cv_rmse": range(1, 21),
        }
    )


def test_leaderboard_keeps_members_beyond_the_row_limit():
    _, *rows = make_leaderboard_table(make_leaderboard(), "rmse", ["trial 0", "trial 17"])
    assert len(rows) == MAX_LEADERBOARD_ROW_COUNT + 1
    assert "trial 17" in [row[0] for row in rows]


def test_pruned_trial_is_marked_and_listed_last():
    table = make_leaderboard_table(make_leaderboard(), "rmse", [])
    assert table[-1][:2] == ["trial 1", "pruned"]
