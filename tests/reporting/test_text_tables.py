from ann_exp.reporting.text_tables import format_text_table


def test_wide_characters_are_aligned():
    assert format_text_table([["年齢", "x"], ["age", "y"]]) == "  年齢  x\n  age   y"
