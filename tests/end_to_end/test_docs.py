"""Run the docs' examples, and check their links, options and defaults against the code."""

import inspect
import math
import re
import shlex
from pathlib import Path

import pytest
import typer

import ann_exp
from ann_exp.cli import app
from ann_exp.config.experiment import (
    ExperimentConfig,
    NetworkConfig,
    SearchConfig,
    SpaceConfig,
    SplitConfig,
)
from ann_exp.config.short_options import FIELD_BY_OPTION
from ann_exp.tuning import search_space
from ann_exp.tuning.budget import choose_trial_budget
from tests import support
from tests.support import ROOT, make_customers

README = ROOT / "README.md"
MONTHLY = ROOT / "docs/monthly.md"
VARIANTS = ROOT / "docs/variants.md"
# The pages in the order of the README's table, in which their examples depend on one another.
LISTED_PATHS = re.findall(r"^\| \[.*\]\((docs/.*\.md)\)", README.read_text("utf-8"), re.M)
PAGES = [README, *(ROOT / path for path in LISTED_PATHS)]
COMMANDS = typer.main.get_command(app).commands
SHARED_OPTIONS_SECTION = "Options of several commands"
FAIL_ON_STATUS = 3


def run_shell_example(code):
    for line in code.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "ann-exp"
        status = FAIL_ON_STATUS if line.endswith(f"exits with {FAIL_ON_STATUS}") else 0
        support.run_cli(*arguments, status=status)


def run_examples(pages):
    """Run the code blocks of `pages` in order. A YAML block is saved under the name in it."""
    for page in pages:
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        for language, code in blocks:
            assert language in ("console", "python", "sh", "text", "yaml")
            if language == "yaml":
                Path(code.split()[1]).write_text(code)
            elif language == "python":
                exec(code, {})
            elif language == "sh":
                run_shell_example(code)


def read_reference_names(title):
    """Return the options or keys in the first table column of the reference's section `title`."""
    sections = re.split(r"^## ", (ROOT / "docs/reference.md").read_text("utf-8"), flags=re.M)
    (section,) = [text for text in sections if text.partition("\n")[0].strip("`") == title]
    cells = re.findall(r"^\| (.*?) \|", section, re.M)
    return {name for cell in cells for name in re.findall(r"(?:^|, )`([\w.-]+)", cell)}


def list_long_options(command):
    options = [name for param in command.params for name in (*param.opts, *param.secondary_opts)]
    return {name for name in options if name.startswith("--")}


def read_defaults_table(header_text):
    """Return the rows of cells, header first, of the experiments.md table with `header_text`."""
    paragraphs = (ROOT / "docs/experiments.md").read_text("utf-8").split("\n\n")
    (table,) = [text for text in paragraphs if text.startswith("|") and header_text in text]
    header, _, *rows = table.splitlines()
    return [line.strip("| ").split(" | ") for line in (header, *rows)]


def parse_row_limit(label):
    """Return the exclusive upper bound in a `label` such as "Under 2,000 rows" or "More"."""
    return math.inf if label == "More" else int(re.sub(r"\D", "", label))


def list_boundary_row_counts(labels):
    """Return the smallest and the largest row count of each size range in `labels`."""
    limits = [min(parse_row_limit(label), 10**9) for label in labels]
    return [(start, stop - 1) for start, stop in zip([1, *limits[:-1]], limits, strict=True)]


def format_range(bounds):
    return f"{bounds.low:g} to {bounds.high:g}"


@pytest.mark.usefixtures("directory")
def test_examples_run():
    make_customers().to_csv("customers.csv", index=False)
    make_customers(100, seed=1).to_csv("new.csv", index=False)
    run_examples(page for page in PAGES if page not in (MONTHLY, VARIANTS))
    assert support.run_cli_json("models", "customers")["history"][-1]["kind"] == "rollback"
    assert Path("predictions.xlsx").exists()


@pytest.mark.usefixtures("directory")
def test_monthly_tutorial_has_documented_outcomes():
    run_examples([MONTHLY])
    model = support.run_cli_json("models", "leavers")
    alias_changes = [(change["kind"], change["to_version"]) for change in model["history"]]
    assert alias_changes == [("gate", 1), ("promote", 2), ("rollback", 1)]
    verdicts = [job["verdict"] for job in model["jobs"] if job["kind"] == "evaluate"]
    assert verdicts[0] == "as at training"
    # March's rows drift when scored and when evaluated, and April's for the version in cents.
    assert [job["drifted"][0] for job in model["jobs"] if job["drifted"]] == ["spend"] * 3


@pytest.mark.usefixtures("directory")
def test_variants_tutorial_has_documented_outcomes():
    run_examples([VARIANTS])
    searches = {search["run_name"]: search for search in support.run_cli_json("runs", "retention")}
    assert {name: search["version"] for name, search in searches.items()} == {
        "all-columns": None,
        "no-calls": None,
        "three-columns": 1,
        "visit-categories": None,
        "one-network": None,
        "june": 2,
    }
    assert searches["june"]["params"]["features"] == "calls, plan, spend"
    first_version = support.run_cli_json("models", "retention")["versions"][0]
    assert first_version["tags"]["idea"] == "columns"
    comparison = ann_exp.compare("retention", "all-columns", "no-calls", "three-columns")
    _, no_calls, three_columns = comparison.variants
    assert no_calls.differences["log_loss"].low > 0 > three_columns.differences["log_loss"].low
    assert "three-columns" in Path("variants.html").read_text("utf-8")


@pytest.mark.parametrize("name", COMMANDS)
def test_reference_lists_options_of_command(name):
    shared_options = read_reference_names(SHARED_OPTIONS_SECTION)
    documented_options = read_reference_names(name)
    options = list_long_options(COMMANDS[name])
    assert options - shared_options == documented_options - shared_options
    assert documented_options <= options


def test_reference_lists_only_existing_shared_options():
    options = set().union(*map(list_long_options, COMMANDS.values()))
    assert read_reference_names(SHARED_OPTIONS_SECTION) <= options


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "ui"])
def test_api_function_accepts_options_of_command(name):
    keywords = set(inspect.signature(getattr(ann_exp, name)).parameters)
    if "settings" in keywords:
        keywords |= {*ExperimentConfig.model_fields, *FIELD_BY_OPTION}
        keywords |= {"kind", "group", "time", "unset"}
    assert {param.name for param in COMMANDS[name].params} - {"as_json"} <= keywords


def test_reference_lists_experiment_file_keys():
    sections = {"split": SplitConfig, "network": NetworkConfig, "space": SpaceConfig}
    keys = ExperimentConfig.model_fields.keys() - sections.keys()
    for name, section in sections.items():
        keys |= {f"{name}.{key}" for key in section.model_fields}
    assert read_reference_names("The experiment file") == keys


def test_documented_size_dependent_ranges_match_defaults():
    header, *rows = read_defaults_table("| Under 2,000 rows |")
    for column_index, row_counts in enumerate(list_boundary_row_counts(header[2:]), start=2):
        documented = {row[0].strip("`"): row[column_index] for row in rows}
        for row_count in row_counts:
            tier = search_space._get_size_tier(row_count)
            assert documented == {
                "layers": format_range(tier.layers),
                "width": format_range(tier.width),
                "batch_size": " or ".join(map(str, tier.batch_size)),
                "epochs": format_range(tier.epochs),
            }


def test_documented_fixed_ranges_match_defaults():
    _, *rows = read_defaults_table("| Range |")
    documented = {row[0].strip("`"): row[-1].replace("`", "") for row in rows}
    del documented["head"]  # Its choices depend on the target.
    assert documented == {
        "dropout": format_range(search_space._DEFAULT_DROPOUT),
        "optimizer": ", ".join(SpaceConfig().optimizer),
        "learning_rate": format_range(search_space._DEFAULT_LEARNING_RATE),
        "weight_decay": format_range(search_space._DEFAULT_WEIGHT_DECAY),
        "bin_gain": format_range(search_space._DEFAULT_BIN_GAIN),
    }


def test_documented_trial_budgets_match_defaults():
    _, *rows = read_defaults_table("| Training rows |")
    boundaries = list_boundary_row_counts([row[0] for row in rows])
    for (_, *documented), row_counts in zip(rows, boundaries, strict=True):
        for row_count in row_counts:
            low, normal, high = (
                choose_trial_budget(SearchConfig(effort=effort), row_count)
                for effort in ("low", "normal", "high")
            )
            assert low.min_trials == low.max_trials
            assert [cell.removesuffix(" trials") for cell in documented] == [
                str(low.max_trials),
                f"{normal.min_trials} to {normal.max_trials}; {100 * normal.min_gain:g}%",
                f"{high.min_trials} to {high.max_trials}",
            ]


def test_readme_lists_every_page():
    assert set(PAGES[1:]) == set(ROOT.glob("docs/*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors
