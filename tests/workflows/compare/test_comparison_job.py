"""`compare` on a real store: its text, its JSON, its page, and versions of earlier releases."""

import pickle
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import ann_exp
from ann_exp import InputError
from tests import support
from tests.end_to_end.test_ui import CHROMIUM, OFFLINE_FLAGS
from tests.support import QUICK_OPTIONS, ROOT, make_customers

RUN_NAME = "<b>no age</b> " + "x" * 60


@pytest.fixture(scope="module")
def gate_result(module_directory):
    """Register a model and a weaker one, and then an external model. Delete their table."""
    frame = make_customers()
    frame.to_csv("customers.csv", index=False)
    ann_exp.train("customers.csv", target="left", **QUICK_OPTIONS)
    result = ann_exp.train("customers.csv", drop="age", run_name=RUN_NAME, **QUICK_OPTIONS)
    uri = support.save_external_classifier("external", make_customers(seed=1))
    support.run_cli("challenge", "customers", uri, "customers.csv", "--hold", "--unset", "drop=age")
    Path("customers.csv").unlink()
    return result


def test_only_differing_settings_and_the_gates_scores_are_shown(gate_result):
    result = ann_exp.compare("customers", "champion", RUN_NAME)
    assert result.settings["drop"] == [None, "age"]
    assert not {"seed", "target", "space.layers"} & result.settings.keys()
    assert (result.data, result.libraries, result.rows) == ({}, {}, gate_result.test_rows)
    variant = result.variants[1]
    assert (variant.outcome, variant.version, variant.metric) == ("worse", 2, "log_loss")
    assert variant.scores == pytest.approx(gate_result.test)
    assert variant.differences["log_loss"].format_interval() in variant.reason


@pytest.mark.usefixtures("gate_result")
def test_external_version_is_compared_on_the_holdout_rows():
    result = support.run_cli_json("compare", "customers", 1, 3)
    assert result["rows"] == 80
    assert result["variants"][1]["external"]
    assert result["variants"][1]["differences"]["log_loss"].keys() == {"value", "low", "high"}
    assert list(result["settings"]) == ["origin"]
    assert "which rows it was trained on" in result["notes"][0]


@pytest.mark.usefixtures("gate_result")
def test_command_imports_no_plotting_or_training_library():
    output = support.run_python(
        "import sys; from ann_exp.cli import app\n"
        "app(['compare', 'customers', '1', '2'], standalone_mode=False)\n"
        "print({'matplotlib', 'sklearn', 'optuna', 'tensorflow'} & set(sys.modules))"
    )
    assert "is worse than version 1: log_loss differs by +" in output
    assert output.endswith("set()\n")


@pytest.mark.usefixtures("gate_result")
def test_pruned_store_gives_the_same_result():
    expected = ann_exp.compare("customers", 1, 2, 3)
    ann_exp.prune("customers", yes=True)
    assert ann_exp.compare("customers", 1, 2, 3) == expected


@pytest.mark.usefixtures("gate_result")
def test_result_draws_itself_even_after_pickling():
    result = pickle.loads(pickle.dumps(ann_exp.compare("customers", 1, 2)))
    assert result._repr_html_().count("data:image/svg+xml") == 3


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.usefixtures("gate_result")
def test_page_is_self_contained_escaped_and_fits_a_phone():
    path = ann_exp.compare("customers", 1, 2, 3, output="page.html").output.absolute()
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS).new_page()
        urls = []
        tab.on("request", lambda request: urls.append(request.url))
        tab.goto(path.as_uri())
        for width in (360, 600, 1280):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") == width
        assert tab.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3
        assert RUN_NAME in tab.inner_text("body")
    assert [url for url in urls if not url.startswith("data:")] == [path.as_uri()]


@pytest.mark.usefixtures("gate_result")
@pytest.mark.parametrize(
    ("refs", "output", "message"),
    [
        ([1], None, "from 2 to 10 REFs"),
        ([[1, 2]], None, "argument of its own"),
        ([1, "champion"], None, "are the same search"),
        ([1, "absent"], None, "no version, alias, run name or run ID 'absent'"),
        ([1, 2], "page.csv", "must end in .html"),
        ([1, 2], "absent/page.html", "There is no directory absent"),
    ],
)
def test_invalid_arguments_are_named(refs, output, message):
    with pytest.raises(InputError, match=message):
        ann_exp.compare("customers", *refs, output=output)


def test_versions_of_0_3_0_show_settings_and_say_why_they_have_no_scores(directory):
    shutil.unpack_archive(ROOT / "tests/released/0.3.0.tar.xz", directory)
    assert ann_exp.compare("reviews", 1, 2).settings == {"drop": ["tip", None]}
    ann_exp.train("reviews.csv", register=False, run_name="new", seed=4, **QUICK_OPTIONS)
    result = ann_exp.compare("reviews", 1, "new", output="page.html")
    assert result.settings["seed"] == ["0", "4"]
    assert not {"features", "target", "split.holdout"} & result.settings.keys()
    assert result.rows == 0
    outcomes = [variant.outcome for variant in result.variants]
    assert outcomes == ["no_predictions", "no_baseline_predictions"]
    assert "0.3.0 or earlier" in Path("page.html").read_text("utf-8")
