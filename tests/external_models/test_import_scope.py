"""Each external model imports the modules that it ships, and not another model's."""

import importlib
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp.tracking.registry.external_artifacts import load_pyfunc
from ann_exp.tracking.store import open_store
from tests.support import make_customers

MODEL_TEMPLATE = """
import sys, mlflow
{top_level_import}
class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        {lazy_import}
        return features.compute_predictions(model_input)
mlflow.models.set_model(Model())
"""
# The shipped files, the imports of the model's module, and those inside `predict`.
LAYOUTS = {
    "module": (["features.py"], "import features", ""),
    "lazy": (["features.py"], "", "import features"),
    "package": (
        ["team/__init__.py", "team/features.py"],
        "import team",
        "from team import features",
    ),
    "namespace": (["team/features.py"], "", "from team import features"),
}


def unload_shipped_modules():
    for name in ("features", "team", "team.features"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def save_model(path, expression, layout="module", python_model=None):
    files, top_level_import, lazy_import = LAYOUTS[layout]
    source = Path(f"{path}-source").absolute()
    for name in files:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(f"def compute_predictions(rows):\n    return {expression}\n")
    (source / "model.py").write_text(
        MODEL_TEMPLATE.format(top_level_import=top_level_import, lazy_import=lazy_import)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(source)
        mlflow.pyfunc.save_model(
            path,
            python_model=python_model or str(source / "model.py"),
            code_paths=[str(source / files[0].partition("/")[0])],
            pip_requirements=[],
        )
    unload_shipped_modules()
    return path


def assert_models_are_isolated(paths):
    """The two models in `paths` multiply by 1 and by 2. Call each twice, in alternation."""
    path_before = list(sys.path)
    with open_store("create") as store:
        models = [load_pyfunc(store, path) for path in paths]
    rows = pd.DataFrame({"x": [1]})
    assert [model(rows)[0] for model in models * 2] == [1, 2, 1, 2]
    assert sys.path == path_before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_models_from_code_use_separate_modules(module_directory, layout):
    assert_models_are_isolated(
        [save_model(f"{layout}{factor}", f"rows.x * {factor}", layout) for factor in (1, 2)]
    )
    assert not {"features", "team"} & sys.modules.keys()


def test_pickles_of_one_class_use_separate_modules_and_restore_callers_module(
    module_directory, monkeypatch
):
    Path("features.py").write_text("def compute_predictions(rows):\n    return rows.x * 0\n")
    monkeypatch.syspath_prepend(module_directory)
    features = importlib.import_module("features")

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return features.compute_predictions(model_input)

    paths = []
    for factor in (1, 2):
        paths.append(save_model(f"pickle{factor}", f"rows.x * {factor}", python_model=Model()))
        sys.modules["features"] = features
    assert_models_are_isolated(paths)
    assert sys.modules.pop("features") is features


def test_challenge_evaluate_and_load_run_each_versions_code(module_directory):
    age_only = "1000 + 100 * (rows.age - 48) / 12"
    expressions = [age_only, f"{age_only} + (rows.income - 3000) / 7"]
    for index, expression in enumerate(expressions):
        model = save_model(f"version{index}", expression)
        rows = make_customers(seed=index, task="regression")
        assert ann_exp.challenge("shop", model, rows, target="left", quiet=True).promoted
    rows = make_customers(seed=2, task="regression")
    assert ann_exp.evaluate("shop/2", rows, against="shop/1", quiet=True).against.win_share > 0.99
    models = [ann_exp.load(f"shop/{version}") for version in (1, 2)]
    for model, expression in zip(models, expressions, strict=True):
        np.testing.assert_allclose(model.predict(rows).prediction, eval(expression), rtol=1e-5)
