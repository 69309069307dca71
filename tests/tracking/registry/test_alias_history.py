"""The order in which rollbacks restore previous champions."""

import pytest

from ann_exp.results.registry import AliasChange
from ann_exp.tracking.registry.alias_history import list_previous_champions

PROMOTIONS = [("gate", 1), ("gate", 2), ("promote", 3)]


@pytest.mark.parametrize(
    ("later_changes", "expected"),
    [
        ([], [2, 1]),
        ([("rollback", 2)], [1]),
        ([("rollback", 1)], []),
        ([("rollback", 2), ("gate", 4)], [2, 1]),
        ([("outside", None)], [3, 2, 1]),
    ],
)
def test_previous_champions_exclude_rolled_back_versions(later_changes, expected):
    history = [
        AliasChange(at="", by="", kind=kind, from_version=None, to_version=version, reason="")
        for kind, version in PROMOTIONS + later_changes
    ]
    assert list_previous_champions(history) == expected
