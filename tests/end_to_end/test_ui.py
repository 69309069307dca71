"""The MLflow UI, driven by Playwright in Chromium, locally and through a server with sign-in.

Set ANN_EXP_SCREENSHOTS to a directory to save screenshots there.
"""

import os
import re
import shutil
import signal
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import mlflow
import psutil
import pytest
from mlflow.server.auth.client import AuthServiceClient
from playwright.sync_api import Page, expect, sync_playwright

import ann_exp
from tests import support
from tests.support import QUICK_OPTIONS, make_customers
from tests.team import run_tracking_server

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
DISMISS_POPUPS_SCRIPT = """
    localStorage['mlflow.assistant.fab.autoOpenedOnFirstLoad_v1'] = 'true';
    localStorage['_mlflow_model_registry_promo_modal_dismissed_v1'] = 'true';
"""
MAX_SERVER_PROCESS_COUNT = 3
TRIAL_COUNT = 8  # A smaller search has no hyperparameter plot.
VISIBLE_RUN_COUNT = 8  # The grid renders at least this many rows in the viewport.
RUN_LINK_SELECTOR = "[role=gridcell] a[href*='/runs/']"
READER = {"username": "reader", "password": "a-long-test-password"}
# Returns whether the first occurrence of `text` in `element` is on screen, and not clipped.
IS_TEXT_READABLE_SCRIPT = """(element, text) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && !walker.currentNode.data.includes(text));
    const node = walker.currentNode;
    const end = node.data.indexOf(text) + text.length;
    const range = document.createRange();
    range.setStart(node, end - 1);
    range.setEnd(node, end);
    const box = range.getBoundingClientRect();
    const topElement = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    return node.parentElement.contains(topElement);
}"""


@dataclass(frozen=True)
class Site:
    """A browser tab on a UI. It serves all tests, because the UI takes seconds to load."""

    name: str
    page: Page
    leaderboard_url: str
    date: str  # on which its jobs ran

    @property
    def root_url(self):
        return self.leaderboard_url.partition("#")[0]

    def open_path(self, path):
        self.page.goto(self.root_url + path)

    def open_leaderboard(self):
        self.open_path("#/experiments")
        expect(self.page.get_by_role("link", name="shop-scoring")).to_be_visible()
        self.page.goto(self.leaderboard_url)

    def check_persistently(self, check, screenshot_name):
        """Run `check` on the current page, after a reload, and after going away and back."""
        check()
        save_screenshot(self.page, f"{self.name}_{screenshot_name}")
        self.page.reload()
        check()
        self.open_path("#/experiments")
        expect(self.page.get_by_role("link", name="shop-scoring")).to_be_visible()
        self.page.go_back()
        check()
        save_screenshot(self.page, f"{self.name}_{screenshot_name}_after_back")


def populate_store(directory):
    """Register a drifted champion, and a rolled-back, a held and a refused version after it."""

    def challenge(number, columns, **options):
        rows = make_customers(seed=number)
        target = options.pop("fitted_target", None)
        path = support.save_external_classifier(directory / f"v{number}", rows, columns, target)
        labelled_rows = make_customers(seed=number + 10)
        return ann_exp.challenge("shop", path, labelled_rows, target="left", quiet=True, **options)

    assert challenge(1, ["age"]).promoted
    options = QUICK_OPTIONS | {"trials": TRIAL_COUNT, "ensemble": True}
    assert ann_exp.train(make_customers(800), target="left", name="shop", **options).promoted

    march, april = (directory / f"customers_export_2027-0{month}.csv" for month in (3, 4))
    rows = make_customers(seed=20)
    rows.to_csv(march, index=False)
    rows.assign(left=rows.left.map({"Yes": "No", "No": "Yes"})).to_csv(april, index=False)
    assert not ann_exp.evaluate("shop", march, quiet=True).degraded
    assert ann_exp.evaluate("shop", april, quiet=True).degraded
    ann_exp.rollback("shop", "April went <b>badly</b>.")
    assert ann_exp.predict("shop", rows.assign(age=rows.age * 12), quiet=True).drift.moved

    assert challenge(3, ["age", "income"], hold=True).held
    assert not challenge(4, ["age"], fitted_target=rows.left).passed
    return datetime.now(UTC).date().isoformat()


def open_tab(browser, root_url, credentials=None):
    viewport = {"width": 1280, "height": 800}
    page = browser.new_context(viewport=viewport, http_credentials=credentials).new_page()
    page.add_init_script(DISMISS_POPUPS_SCRIPT)
    page.route(
        lambda url: not url.startswith(root_url) or "/assistant" in url, lambda route: route.abort()
    )
    return page


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


@pytest.fixture(scope="module")
def local_site(browser, module_directory):
    """Start `ann-exp ui`. Its teardown checks that it was local and leaves no process."""
    date = populate_store(module_directory)
    server = support.start_process(support.ANN_EXP_PATH, "ui", "--port", support.find_free_port())
    try:
        url = server.stdout.readline().split()[-1]
        yield Site("local", open_tab(browser, url.partition("#")[0]), url, date)
        children = psutil.Process(server.pid).children(recursive=True)
        listening_addresses = {
            connection.laddr.ip
            for child in children
            for connection in child.net_connections()
            if connection.status == "LISTEN"
        }
        server.terminate()
        server.wait(30)
        assert listening_addresses == {"127.0.0.1"}
        assert len(children) <= MAX_SERVER_PROCESS_COUNT
        assert not [
            child for child in children if child.is_running() and child.status() != "zombie"
        ]
    finally:
        support.kill_process_tree(server)


@pytest.fixture(scope="module")
def team_site(browser, module_directory, tmp_path_factory):
    """The same versions on a team's server, seen by a read-only account."""
    with run_tracking_server(default_permission="READ") as server:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in server.client_variables.items():
                patch.setenv(name, value)
            date = populate_store(tmp_path_factory.mktemp("team"))
            AuthServiceClient(server.url).create_user(**READER)
            patch.setenv("MLFLOW_TRACKING_USERNAME", READER["username"])
            patch.setenv("MLFLOW_TRACKING_PASSWORD", READER["password"])
            assert ann_exp.predict("shop", make_customers(), quiet=True).run_id is None
            url = support.run_cli("ui", "shop").stdout.split()[-1]
        yield Site("team", open_tab(browser, server.url, READER), url, date)


@pytest.fixture(params=["local_site", pytest.param("team_site", marks=pytest.mark.slow)])
def site(request):
    return request.getfixturevalue(request.param)


def save_screenshot(page, name):
    if directory := os.environ.get("ANN_EXP_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(directory) / f"{name}.png")


def assert_readable(locator, text):
    """Assert that `text` is in `locator`, and that it takes no scrolling or expanding to read."""
    expect(locator).to_contain_text(text)
    support.wait_until(
        lambda: locator.evaluate(IS_TEXT_READABLE_SCRIPT, text), timeout=10, poll_interval=0.2
    )


def get_run_link(page, pattern):
    return page.locator(RUN_LINK_SELECTOR).filter(has_text=re.compile(pattern)).first


def list_run_names(page):
    """Return the run names in screen order, which is not the DOM's order."""
    expect(get_run_link(page, "trial")).to_be_visible()
    links = sorted(page.locator(RUN_LINK_SELECTOR).all(), key=lambda link: link.bounding_box()["y"])
    return [link.inner_text() for link in links]


def expand_description(page):
    """Expand the experiment's description, and return its table."""
    button_id = "mlflow.experiment.metadata_editor.expand_button"
    page.locator(f"[data-component-id='{button_id}']").click()
    return page.get_by_role("table").first


def open_description_link(site, name):
    """Follow a link of the leaderboard's description in this tab. The UI would open another."""
    site.open_leaderboard()
    expand_description(site.page)
    site.open_path(site.page.get_by_role("link", name=name).first.get_attribute("href"))


def test_run_names_show_scores_in_ranked_order(site):
    def check():
        names = list_run_names(site.page)
        scores = [re.search(r"\d\.\d{4}\b", name)[0] for name in names]
        assert len(scores) >= VISIBLE_RUN_COUNT
        assert scores == sorted(scores)
        assert_readable(get_run_link(site.page, "^v2"), scores[0])

    site.open_leaderboard()
    expect(site.page.get_by_role("columnheader").filter(has_text="cv_log_loss")).to_be_visible()
    site.check_persistently(check, "leaderboard")


def test_description_ranks_runs_with_links(site):
    def check():
        table = expand_description(site.page)
        expect(table.get_by_role("link").first).to_contain_text("(winner)")
        assert_readable(table, "constant baseline")
        rows = [row.split("\t") for row in table.inner_text().strip().splitlines()]
        assert [cell.strip() for cell in rows[0][:3]] == ["Run", "cv_log_loss", "test_log_loss"]
        scores = [float(row[1]) for row in rows[1:]]
        assert scores == sorted(scores)

    site.open_leaderboard()
    site.check_persistently(check, "description")


def test_model_list_shows_health_and_pending_approval(site):
    def check():
        row = site.page.get_by_role("row").filter(has_text="shop")
        expect(row).to_contain_text("health: drifted")
        expect(row).to_contain_text("awaiting_approval: 3")
        assert_readable(row, "drifted")

    site.open_path("#/models")
    site.check_persistently(check, "models")


def test_held_and_refused_versions_look_different(site):
    def check():
        for number, text in ((3, "This version is held"), (4, "This version was refused")):
            link = site.page.get_by_role("link", name=f"Version {number}", exact=True)
            expect(site.page.get_by_role("row").filter(has=link)).to_contain_text(text)

    site.open_path("#/models/shop")
    site.check_persistently(check, "versions")


def test_landing_page_shows_rollback_and_failed_evaluation(site):
    def check():
        status = site.page.get_by_text("ann-exp: Champion v1 is drifted.")
        assert_readable(status, "v2 was rolled back (evaluation: no better than a constant).")
        assert_readable(status, "v3 awaits approval. v4 was refused.")
        assert_readable(get_run_link(site.page, "^v2"), "v2 rolled back")

    site.open_leaderboard()
    site.check_persistently(check, "landing")


@pytest.mark.parametrize(("version", "state"), [(1, "is the champion"), (2, "was rolled back")])
def test_version_page_shows_rollback_and_failed_evaluation(site, version, state):
    def check():
        status = site.page.get_by_text(f"This version {state}")
        assert_readable(status, 'from version 2 to version 1: "April went <b>badly</b>."')
        assert_readable(status, "2027-04.csv found version 2 no better than a constant")

    site.open_path(f"#/models/shop/versions/{version}")
    site.check_persistently(check, f"version_{version}")


def test_winner_appears_once_with_rounded_scores_and_links_to_report(site):
    page = site.page

    def check():
        expect(page.get_by_text("The search's winner")).to_be_visible()
        row = page.get_by_role("row").filter(has_text="test_accuracy_of_linear")
        expect(row).to_contain_text(re.compile(r"0\.\d{1,4}$"))
        assert not re.search(r"(cv|test)_\w+\s+0\.\d{10}", page.locator("body").inner_text())

    site.open_leaderboard()
    winner_name, *other_names = list_run_names(page)
    assert winner_name.startswith("v2")
    assert not [name for name in other_names if re.search("v2|search", name)]
    get_run_link(page, "^v2").click()
    site.check_persistently(check, "winner")
    site.open_path(page.get_by_role("link", name="Report", exact=True).get_attribute("href"))
    expect(page.frame_locator("iframe").get_by_role("heading").first).to_be_visible()


def test_description_links_to_hyperparameter_plot(site):
    open_description_link(site, "Hyperparameter plot")
    image = site.page.locator("img[src^='blob:'], img[src^='data:image/png']").first
    site.check_persistently(expect(image).to_be_visible, "hyperparameters")


def test_description_links_to_chart_of_loss_and_validation_loss(site):
    def check():
        expect(site.page.get_by_role("heading", name="loss vs val_loss")).to_be_visible()
        expect(site.page.locator(".js-plotly-plot .scatterlayer .trace").first).to_be_visible()
        for metric in ("loss", "val_loss"):
            expect(site.page.get_by_text(re.compile(rf"trial \d+ \({metric}\)"))).to_be_visible()

    open_description_link(site, "Learning curves")
    site.check_persistently(check, "curves")


def test_jobs_show_date_input_verdict_and_score(site):
    page = site.page

    def check():
        for prefix in ("2027-03 ok", "2027-04 degraded"):
            link = get_run_link(page, f"^{prefix}")
            assert_readable(link, re.match(rf"{prefix} \d\.\d+", link.inner_text())[0])
        row = expand_description(page).get_by_role("row").filter(has_text="2027-04.csv")
        for text in (site.date, "customers_export_2027-04.csv", "degraded", "log_loss"):
            assert_readable(row, text)

    open_description_link(site, "Scoring jobs")
    site.check_persistently(check, "jobs")


def test_leaderboard_has_chart_of_learning_curves(local_site):
    page = local_site.page
    local_site.open_leaderboard()
    page.locator("label:has(input[value=CHART])").click()
    expect(page.get_by_role("heading", name="loss vs val_loss")).to_be_visible()
    expect(page.locator(".js-plotly-plot .scatterlayer .trace").first).to_be_visible()
    save_screenshot(page, "chart")


def test_experiment_list_shows_status_as_plain_text(local_site):
    local_site.open_path("#/experiments")
    row = local_site.page.get_by_role("row").filter(has_text="ann-exp: Champion")
    assert_readable(row, "Champion v1 is drifted")
    save_screenshot(local_site.page, "experiments")


def test_trials_can_be_compared(local_site):
    page = local_site.page
    local_site.open_leaderboard()
    rows = page.get_by_role("row").filter(has=page.get_by_role("link", name=re.compile(r"^0\.")))
    for index in (0, 1):
        rows.nth(index).locator(".ag-selection-checkbox").click()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()


def test_version_links_to_its_search(local_site):
    page = local_site.page
    local_site.open_path("#/models/shop/versions/2")
    search_link = page.get_by_role("link", name="The search that made it")
    local_site.open_path(search_link.get_attribute("href"))
    expect(page.get_by_role("heading", name="shop search, version 2")).to_be_visible()
    expect(page.get_by_text("the gate passed it")).to_be_visible()


def test_interrupted_search_on_tracking_server_shows_its_trials(local_site, monkeypatch):
    page = local_site.page
    server_url = local_site.root_url.rstrip("/")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server_url)
    client = mlflow.MlflowClient(server_url)
    options = ["--name", "interrupted", "--trials", 500, "--workers", 1]
    search = support.start_process(support.ANN_EXP_PATH, "train", "diabetes", *options)
    support.wait_until(
        lambda: len(support.list_trial_runs(client, "interrupted")) > 1, poll_interval=0.5
    )
    search.send_signal(signal.SIGINT)
    assert "Finished trials are kept" in search.communicate()[1]
    remote_url = support.run_cli("ui", "interrupted").stdout.split()[-1]
    assert remote_url.startswith(server_url)
    local_site.open_path("#/experiments")
    page.goto(remote_url)
    expect(get_run_link(page, "trial 0")).to_be_visible()
    page.reload()
    expect(get_run_link(page, "trial 0")).to_be_visible()
    expect(page.get_by_text("Sort: cv_log_loss")).to_be_visible()
