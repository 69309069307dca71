import pytest

from ann_exp.reporting.number_formats import format_number, format_percentage


@pytest.mark.parametrize(
    ("number", "expected"),
    [(1843.2, "1,840"), (-2.5e9, "-2,500,000,000"), (1.5e-5, "0.000015"), (0.5, "0.5"), (0, "0")],
)
def test_number_has_no_scientific_notation(number, expected):
    assert format_number(number) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"), [(0.0004, "0.04%"), (0.078, "7.8%"), (1, "100%")]
)
def test_small_percentage_keeps_significant_digits(fraction, expected):
    assert format_percentage(fraction) == expected
