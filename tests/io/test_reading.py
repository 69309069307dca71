"""CSV dialects and other formats give the same dataset, and errors locate malformed rows."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.config.loading import load_experiment
from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
from ann_exp.runtime.schema import parse_feature_matrix
from ann_exp.tracking.searches.fingerprint import compute_search_fingerprint
from tests.support import make_customers, make_dataset

FRAME = make_customers(120)
CLEAN_CSV = FRAME.to_csv(index=False, lineterminator="\n")
LINES = CLEAN_CSV.splitlines()


def format_csv(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def format_csv_with_dates(date_format):
    return format_csv(FRAME.assign(joined=pd.to_datetime(FRAME.joined).dt.strftime(date_format)))


def replace_line(line_number, text):
    return "\n".join([*LINES[: line_number - 1], text, *LINES[line_number:]]) + "\n"


CSV_VARIANTS = {
    "semicolons and decimal commas": format_csv(sep=";", decimal=","),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "declared separator": "sep=;\n" + format_csv(sep=";"),
    "thousands": format_csv(FRAME.assign(income=FRAME.income.map("{:,.2f}".format))),
    "byte-order mark and CRLF": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "titles": "Customers, all regions\nExported today,,,,,,\n\n" + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("\n", "\n,,,,,,\n\n  \n", 5),
    "trailing columns": CLEAN_CSV.replace("\n", ",,\n"),
    "trailing separators on rows alone": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "padding": CLEAN_CSV.replace(",", " , "),
    "all quoted": format_csv(quoting=1),
    "total row": CLEAN_CSV + "Total,5000,360000,,,,61\n",
    "other case": CLEAN_CSV.upper(),
    "columns and rows reversed": format_csv(FRAME.iloc[::-1, ::-1]),
    "day first": format_csv_with_dates("%d/%m/%Y"),
    "month first": format_csv_with_dates("%m/%d/%y"),
    "month names": format_csv_with_dates("%d %b %Y"),
}


def assert_matches_clean_dataset(source):
    expected = make_dataset(FRAME)
    actual = make_dataset(source)
    columns_by_name = {column.name.lower(): column for column in actual.schema.features}
    columns = [columns_by_name[name] for name in expected.schema.names]
    features = parse_feature_matrix(columns, actual.holdout.table)
    np.testing.assert_array_equal(features, expected.test.features)
    np.testing.assert_array_equal(actual.train.target, expected.train.target)
    assert list_column_types(actual) == list_column_types(expected)


def list_column_types(dataset):
    return sorted(column.kind for column in dataset.schema.features)


def get_date_order(dataset):
    (column,) = (column for column in dataset.schema.features if column.name == "joined")
    return column.date_format.order


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_matches_clean_dataset(tmp_path, variant):
    path = tmp_path / "table.csv"
    path.write_bytes(CSV_VARIANTS[variant].encode())
    assert_matches_clean_dataset(path)


def test_typed_and_compressed_formats_match_clean_dataset(tmp_path):
    typed = FRAME.assign(
        joined=pd.to_datetime(FRAME.joined), country=FRAME.country.astype("category")
    )
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(format_csv(sep="\t").encode()))
    typed.to_parquet(tmp_path / "a.parquet")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yy"}) as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(
            [["Title"], [], list(typed), *typed.itertuples(index=False)]
        ):
            sheet.write_row(row_index, 1, row)
    for source in (typed, *(tmp_path / name for name in ("a.tsv.gz", "a.parquet", "a.xlsx"))):
        assert_matches_clean_dataset(source)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_file_requires_encoding_option(tmp_path, encoding):
    path = tmp_path / "table.csv"
    path.write_bytes(CLEAN_CSV.encode(encoding))
    with pytest.raises(InputError, match=r"line \d+: .*--encoding"):
        make_dataset(path)
    dataset = make_dataset(path, encoding=encoding)
    experiment = load_experiment(None, {"target": "left"})
    expected = compute_search_fingerprint(experiment, make_dataset(FRAME))
    assert compute_search_fingerprint(experiment, dataset) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (LINES[0], "no rows"),
        ("\n".join(LINES[:9]), "too few rows"),
        (CLEAN_CSV.replace("left", "lef", 1), "no column 'left' .did you mean 'lef'"),
        (CLEAN_CSV.replace(",Yes\n", ",No\n"), "only the value 'No'"),
        (CLEAN_CSV.replace("income", "Age", 1), "duplicate column names.*'age', 'Age'"),
        (replace_line(40, LINES[39] + ",extra"), "line 40: the row has 8 cells"),
        (replace_line(40, LINES[39].rpartition(",")[0]), "line 40: the row has 6 cells"),
        (
            replace_line(40, LINES[39].replace(",Yes", ',"Yes').replace(",No", ',"No')),
            "line 40: a quote",
        ),
        (replace_line(40, '"' + LINES[39]), "line 40: a quote"),
        (replace_line(40, LINES[0]), "line 40: the header is repeated"),
        (replace_line(40, "x" * 200_000 + LINES[39]), "line 40: a cell has over"),
        (",".join(f"c{i}" for i in range(5001)) + "\n" + "1," * 5000 + "1", "limit is 5,000"),
    ],
    ids=lambda value: value[:25],
)
def test_malformed_csv_error_names_cause(tmp_path, text, message):
    path = tmp_path / "table.csv"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        make_dataset(path)


def test_invalid_cells_are_reported_with_file_line_numbers(tmp_path):
    frame = FRAME.astype(str)
    frame.loc[0, "country"] = "two\nlines"
    frame.loc[3, "age"] = "12abc"
    frame.loc[50, "income"] = "lots"
    frame.loc[60, "joined"] = "soon"
    # Row i is on line i + 5, after the title, a blank line, the header and a two-line cell.
    path = tmp_path / "table.csv"
    path.write_text("Title\n\n" + format_csv(frame), encoding="utf-8")
    with pytest.raises(InputError) as error:
        make_dataset(path)
    assert "line 8, column 'age': '12abc' is not a number" in str(error.value)
    assert "line 55, column 'income': 'lots'" in str(error.value)
    assert "line 65, column 'joined': 'soon' is not a date" in str(error.value)


def test_rare_short_row_is_dropped_only_if_target_is_last_column(tmp_path):
    lines = format_csv(make_customers(2000)).splitlines()
    lines[700] = lines[700].rpartition(",")[0]
    path = tmp_path / "table.csv"
    path.write_text("\n".join(lines), encoding="utf-8")
    assert (
        "without a target: left out. One cell short, so check it: line 701"
        in make_dataset(path).summary.notes[0]
    )
    with pytest.raises(InputError, match="line 701"):
        read_table(path, ReadOptions())


@pytest.mark.parametrize("footer", ["\n\nTotal of all orders: 1085\n", "Source: CRM\nPage,1\n"])
def test_footer_error_names_lines_to_remove(tmp_path, footer):
    path = tmp_path / "table.csv"
    path.write_text(CLEAN_CSV + footer, encoding="utf-8")
    blank_line_count = len(footer) - len(footer.lstrip("\n"))
    footer_line = len(LINES) + blank_line_count + 1
    message = f"starts a footer.*Remove line {footer_line} and all lines below"
    with pytest.raises(InputError, match=message):
        read_table(path, ReadOptions())


def test_header_lookup_ignores_case_and_word_separators():
    frame = pd.DataFrame(columns=["Customer Id", "a b", "A_B"], index=[0])
    headers = read_table(frame, ReadOptions()).find_columns(["customer_id", "a_b"])
    assert headers == {"customer_id": "Customer Id", "a_b": "A_B"}


def test_exactly_matched_header_is_not_reused_for_loose_match():
    table = read_table(pd.DataFrame({"a b": [1]}), ReadOptions())
    assert table.find_columns(["a b", "a_b"]) == {"a b": "a b"}


def test_ambiguous_dates_require_date_order_option():
    dates = [f"{1 + index % 12}/{1 + index % 7}/2020" for index in range(len(FRAME))]
    frame = FRAME.assign(joined=dates)
    with pytest.raises(InputError, match=r"(?s)column 'joined'.*--date-order"):
        make_dataset(frame)
    assert get_date_order(make_dataset(frame, date_order="day-first")) == "day-first"


def test_unambiguous_last_date_determines_date_order():
    ambiguous_dates = [f"01/{1 + index % 9:02}/2020" for index in range(len(FRAME) - 1)]
    frame = FRAME.assign(joined=[*ambiguous_dates, "01/25/2020"])
    assert get_date_order(make_dataset(frame)) == "month-first"


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\t\n=é', max_size=6)] * 2), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_quoted_text_round_trips(tmp_path_factory, rows, delimiter):
    frame = pd.DataFrame(rows, columns=["first", "second"]).assign(left="1")
    path = tmp_path_factory.mktemp("table") / "table.csv"
    frame.to_csv(path, sep=delimiter, index=False)
    table = read_table(path, ReadOptions(expected_columns=["left"]))
    columns = {name: cells.to_pylist() for name, cells in table.columns.items()}
    assert columns == frame.to_dict("list")
