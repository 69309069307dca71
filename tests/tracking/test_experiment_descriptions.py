"""ann-exp's section of an experiment's description, beside the user's text."""

from ann_exp.datatypes.tags import MAX_TAG_LENGTH
from ann_exp.tracking.experiment_descriptions import RANKING_MARKER, replace_section

RANKING = f"{RANKING_MARKER}first\n\n| table |"


def test_text_above_and_below_section_is_preserved():
    description = replace_section("ann-exp: our notes", status="Old.", ranking=RANKING)
    updated = replace_section(f"{description}\n\nBelow.", status="New.", ranking=None)
    assert updated == description.replace("Old.", "New.") + "\n\nBelow."
    assert updated.startswith("ann-exp: our notes\n\nann-exp: New.")


def test_new_ranking_keeps_status():
    description = replace_section("", status="Status.\n\nLinks.", ranking=RANKING)
    updated = replace_section(description, status=None, ranking=RANKING.replace("first", "second"))
    assert updated == description.replace("first", "second")


def test_section_shrinks_to_fit_beside_long_text():
    user_text = "x" * (MAX_TAG_LENGTH - 100)
    description = replace_section(user_text, status="Status.", ranking=RANKING + "|" * 100)
    assert description.startswith(f"{user_text}\n\nann-exp: Status.")
    assert len(description) <= MAX_TAG_LENGTH
    longest_text = "x" * MAX_TAG_LENGTH
    assert replace_section(longest_text, status="Status.", ranking=None) == longest_text
