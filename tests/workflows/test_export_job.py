"""The `export` command, on a new model and on the models that earlier releases stored."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ann_exp
from ann_exp.exporting import onnx_model
from tests.exporting.helpers import assert_onnx_matches_scorer
from tests.support import (
    QUICK_OPTIONS,
    ROOT,
    make_customers,
    read_csv_as_text,
    run_cli,
    run_cli_json,
    run_python,
)

SCORE_WITH_ONNXRUNTIME = """
import csv, json, sys
import numpy as np, onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
rows = list(csv.DictReader(open("new.csv", encoding="utf-8")))
inputs = {
    column.name: np.array(
        [[row[column.name]] for row in rows], object if "string" in column.type else float
    )
    for column in session.get_inputs()
}
prediction, probabilities = session.run(["prediction", "probabilities"], inputs)
print(json.dumps({
    "prediction": prediction.tolist(),
    "probabilities": probabilities.tolist(),
    "shapes": [column.shape for column in session.get_inputs()],
    "metadata": session.get_modelmeta().custom_metadata_map,
    "libraries": sorted({"ann_exp", "keras", "mlflow", "onnx", "pandas"} & sys.modules.keys()),
}))
"""


@pytest.fixture(scope="module")
def trained_result(module_directory):
    make_customers(100, seed=1).to_csv("new.csv", index=False)
    options = QUICK_OPTIONS | {"ensemble": True, "metric": "f1"}
    return ann_exp.train(make_customers(), target="left", name="customers", **options)


def unpack_release(release):
    shutil.unpack_archive(ROOT / f"tests/released/{release}.tar.xz")


def test_onnx_file_scores_raw_columns_with_onnxruntime_alone(trained_result):
    result = run_cli_json("export", "customers/1", "--output", "model.onnx")
    assert result["bytes"] == Path("model.onnx").stat().st_size
    assert {item["name"]: item["dtype"] for item in result["inputs"]} == {
        "age": "float64",
        "income": "float64",
        "member": "string",
        "joined": "string",
        "country": "string",
    }
    actual = json.loads(run_python(SCORE_WITH_ONNXRUNTIME))
    expected = ann_exp.load("customers/1").predict(read_csv_as_text("new.csv"))
    assert actual["libraries"] == []
    assert actual["shapes"] == [["rows", 1]] * 5
    assert actual["prediction"] == expected.prediction.tolist()
    columns = [f"probability_{label}" for label in json.loads(actual["metadata"]["labels"])]
    np.testing.assert_allclose(actual["probabilities"], expected[columns], atol=1e-5)
    assert float(actual["metadata"]["threshold"]) == pytest.approx(trained_result.threshold)


@pytest.mark.usefixtures("trained_result")
def test_export_is_function_after_training_and_exporting():
    ann_exp.export("customers/1", "model.onnx", quiet=True)
    assert ann_exp.export is ann_exp.api.export
    assert callable(ann_exp.export)


@pytest.mark.usefixtures("trained_result")
def test_failed_verification_keeps_existing_file(monkeypatch, tmp_path):
    build_onnx_model = onnx_model.build_onnx_model

    def build_wrong_model(model, metadata):
        members = tuple(member.scale_outputs(1.01) for member in model.members)
        return build_onnx_model(replace(model, members=members), metadata)

    monkeypatch.setattr(onnx_model, "build_onnx_model", build_wrong_model)
    output_path = tmp_path / "model.onnx"
    output_path.write_text("earlier export")
    result = run_cli("export", "customers/1", "-o", output_path, status=1)
    assert "differs from the scorer" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier export"]


@pytest.mark.usefixtures("directory")
@pytest.mark.parametrize(
    ("release", "names", "input_path"),
    [
        ("0.2.0", ["binary", "multiclass", "regression"], "new.csv"),
        ("0.3.0", ["sales"], "sales_new.csv"),
    ],
)
def test_released_models_export_to_onnx(release, names, input_path):
    unpack_release(release)
    for name in names:
        ann_exp.export(name, "model.onnx", quiet=True)
        assert_onnx_matches_scorer("model.onnx", ann_exp.load(name), read_csv_as_text(input_path))


@pytest.mark.usefixtures("directory")
def test_text_model_exports_to_keras():
    import keras

    unpack_release("0.3.0")
    ann_exp.export("reviews", "model.keras", quiet=True)
    model = ann_exp.load("reviews")
    rows = read_csv_as_text("reviews_new.csv")
    outputs = keras.saving.load_model("model.keras").predict(model.keras_inputs(rows), verbose=0)
    np.testing.assert_allclose(outputs, model.predict(rows).iloc[:, -1:], atol=1e-4)


@pytest.mark.usefixtures("directory")
@pytest.mark.parametrize(
    ("name", "message"), [("reviews", "text features of 'review'"), ("external", "external model")]
)
def test_unsupported_model_is_refused(name, message):
    unpack_release("0.3.0")
    assert message in run_cli("export", name, "-o", "model.onnx", status=2).stderr
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize(
    ("output", "message"),
    [("model.pkl", "must end in .onnx or .keras"), ("absent/model.onnx", "no directory absent")],
)
def test_invalid_output_is_refused_before_store_opens(output, message, directory):
    assert message in run_cli("export", "customers", "-o", output, status=2).stderr
    assert not list(directory.iterdir())


@pytest.mark.usefixtures("directory")
@pytest.mark.parametrize("library", ["onnx", "onnxruntime"])
def test_missing_extra_gives_install_command(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ann_exp.InputError, match=r'pip install "\.\[onnx\]"'):
        ann_exp.export("customers", "model.onnx")
