"""The HTML report, offline in Chromium at the widths of a phone and of a laptop.

Set ANN_EXP_SCREENSHOTS to a directory to save screenshots there.
"""

import os
import re
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import ann_exp
from tests.support import QUICK_OPTIONS, make_customers

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PHONE_WIDTH = 360
LAPTOP_WIDTH = 1280
MIN_PLOT_WIDTH = 400  # pixels
REPORT_NAMES = ["binary", "multiclass", "forecast"]
JARGON = re.compile(r"@champion|@challenger|resample|out-of-fold|\de[+-]\d|--\w|/\w+/|\bNone\b")
LIST_OVERFLOWING_ELEMENTS = """() => [...document.querySelectorAll('body *')]
    .filter(element => element.getBoundingClientRect().right > innerWidth
        || (element.clientWidth && element.scrollWidth > element.clientWidth + 1))
    .map(element => element.outerHTML.slice(0, 80))"""


def make_sales_with_level_shift():
    """Return 200 days of sales in 5 stores, which rise by 3,000 in the last 30 days."""
    rng = np.random.default_rng(0)
    days = np.repeat(np.arange(200), 5)
    visitors = rng.normal(size=len(days))
    noise = rng.normal(size=len(days))
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "visitors": visitors,
            "sales": 50_000 + 8_000 * visitors + 1_000 * noise + 3_000 * (days >= 170),
        }
    )


@pytest.fixture(scope="module")
def results(module_directory):
    """Train a binary model with segments, an unregistered multiclass model and a forecast."""
    customers = make_customers(1000)
    customers["a_column_name_that_is_far_too_long_for_the_screen_of_a_phone"] = customers.pop("age")
    customers.to_csv("customers.csv", index=False)
    return {
        "binary": ann_exp.train("customers.csv", target="left", by=["country"], **QUICK_OPTIONS),
        "multiclass": ann_exp.train(
            make_customers(task="multiclass"),
            target="left",
            name="levels",
            register=False,
            run_name="<i>wide</i>",
            description="Tries & tests a wider network.",
            tags={"ticket": "ML-7"},
            **QUICK_OPTIONS,
        ),
        "forecast": ann_exp.train(
            make_sales_with_level_shift(), target="sales", time="day", name="sales", **QUICK_OPTIONS
        ),
    }


@pytest.fixture(scope="module")
def open_report(results):
    """Return a function that opens the stored report of one of `results` at a viewport width."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)
        page = browser.new_context(offline=True).new_page()

        def open_page(name, width=LAPTOP_WIDTH):
            page.set_viewport_size({"width": width, "height": 800})
            page.set_content(mlflow.artifacts.load_text(results[name].report))
            return page

        yield open_page


def get_fact(page, label):
    return page.locator(f"dt:text-is('{label}') + dd").inner_text()


@pytest.mark.parametrize("width", [PHONE_WIDTH, 700, LAPTOP_WIDTH])
@pytest.mark.parametrize("name", REPORT_NAMES)
def test_nothing_overflows(open_report, name, width):
    page = open_report(name, width)
    if output_directory := os.environ.get("ANN_EXP_SCREENSHOTS"):
        page.screenshot(path=Path(output_directory, f"report_{name}_{width}.png"), full_page=True)
    assert page.evaluate(LIST_OVERFLOWING_ELEMENTS) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_every_logged_plot_loads_offline(open_report, results, name):
    images = open_report(name).locator("img")
    widths = images.evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(mlflow.MlflowClient().list_artifacts(results[name].run_id, "plots"))
    assert min(widths) > MIN_PLOT_WIDTH


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_first_screen_has_an_action_and_no_jargon(open_report, name):
    page = open_report(name, PHONE_WIDTH)
    expect(page.locator("#recommendation")).to_be_in_viewport(ratio=1)
    assert JARGON.findall(page.locator("header").inner_text()) == []


def test_promoted_model_without_cautions_has_green_box(open_report):
    expect(open_report("binary").locator(".box.good")).to_contain_text("Use this version.")


def test_score_table_matches_result(open_report, results):
    table_text = open_report("binary").locator("table").first.inner_text()
    assert str(results["binary"].test_intervals["accuracy"]) in table_text


def test_segment_section_names_the_worst_and_has_no_overall_plot(open_report, results):
    section = open_report("binary").locator(".segments")
    segments = results["binary"].segments["country"]
    worst = max(segments, key=lambda segment: segment.scores["log_loss"].value)
    expect(section).to_contain_text(f"It does worst where “country” is “{worst.value}”")
    expect(section.locator("xpath=following-sibling::*[1]")).to_have_text("Limits")
    expect(section.locator("img")).to_have_count(0)


def test_provenance_identifies_the_data_and_the_run(open_report, results):
    page = open_report("binary")
    assert "customers.csv (1,000 rows" in get_fact(page, "Data source")
    assert re.fullmatch("SHA-256 [0-9a-f]{64}", get_fact(page, "Data hash"))
    assert get_fact(page, "Run id") == results["binary"].run_id
    assert f"mlflow {mlflow.__version__}" in get_fact(page, "Library versions")


def test_unregistered_search_shows_its_labels_and_no_version(open_report):
    page = open_report("multiclass")
    expect(page.locator("h1")).to_have_text("levels, not registered")
    for text in ("<i>wide</i>", "Tries & tests a wider network.", "ticket: ML-7", "an experiment"):
        expect(page.locator("header")).to_contain_text(text)
    assert "ann-exp predict" not in page.inner_text("body")


def test_biased_forecast_has_warning_instead_of_green_box(open_report, results):
    page = open_report("forecast")
    assert results["forecast"].promoted
    expect(page.locator(".box.good")).to_have_count(0)
    for text in ("ran too low", "intervals were too narrow"):
        expect(page.locator("#recommendation")).to_contain_text(text)
        assert any(text in warning for warning in results["forecast"].warnings)


def test_time_split_shows_its_periods(open_report):
    page = open_report("forecast")
    assert get_fact(page, "Training period") == "2024-01-01 to 2024-06-08"
    assert get_fact(page, "Test period") == "2024-06-09 to 2024-07-18"
    headings = page.locator("#periods thead th").all_inner_texts()
    assert headings[-3:] == ["error (mae)", "bias", "coverage"]


def test_refitted_model_states_its_true_row_count(open_report):
    header = open_report("forecast").locator("header")
    expect(header).to_contain_text("It learned from 1,000 rows")
    expect(header).to_contain_text("an earlier fit on 800 rows")
