"""Canonically equivalent texts score equally, and format 2 models keep their predictions."""

import io
import json
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix
from ann_exp.runtime.serialization.model_format import deserialize_model, serialize_model
from ann_exp.runtime.text_features import MAX_TEXT_LENGTH, normalize_distinct_texts
from tests.support import fit_linear_model, make_dataset, make_reviews

FORMAT_3_FIELDS = ("parser_version", "period_unit", "time_variation", "row_keys")


def build_nfc_and_nfd(text):
    return [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]


def convert_to_format_2(archive):
    """Return `archive` without the fields that format 3 added."""

    def drop_fields(fields):
        return {name: value for name, value in fields.items() if name not in FORMAT_3_FIELDS}

    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "outline.json":
                content = json.dumps(json.loads(content, object_hook=drop_fields) | {"format": 2})
            target.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def model():
    return fit_linear_model(make_dataset(make_reviews(200)))[0]


@given(st.text("aeéèûñ한ệ\u0301 ", max_size=12))
def test_length_and_terms_are_equal_in_both_forms(text):
    forms = build_nfc_and_nfd(text)
    lengths = parse_feature_matrix(
        [Column("note", "text")], make_table_from_frame(pd.DataFrame({"note": forms}))
    )
    np.testing.assert_array_equal(lengths[0], lengths[1])
    texts, indices = normalize_distinct_texts(pa.array(forms), ())
    assert texts[indices[0]] == texts[indices[1]]


@pytest.mark.parametrize("repeat_count", [1, MAX_TEXT_LENGTH // 10])
def test_predictions_are_equal_in_both_forms(model, repeat_count):
    rows = pd.DataFrame({"review": build_nfc_and_nfd("crème brûlée " * repeat_count)})
    composed, decomposed = (
        deserialize_model(serialize_model(model)).score_table(make_table_from_frame(rows)).features
    )
    np.testing.assert_array_equal(composed, decomposed)


def test_format_2_model_measures_raw_code_points(model):
    old_model = deserialize_model(convert_to_format_2(serialize_model(model)))
    assert {text_model.parser_version for text_model in old_model.encoder.text_models} == {1}
    rows = make_table_from_frame(pd.DataFrame({"review": build_nfc_and_nfd("crème")}))
    # In NFD, è is two code points.
    assert old_model.score_table(rows).features[:, 0].tolist() == [5, 6]
