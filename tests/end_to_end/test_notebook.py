"""The Python API in a real Jupyter kernel: progress, interruption and HTML results."""

from typing import NamedTuple

import pytest
from jupyter_client.manager import start_new_kernel

from tests.support import ROOT

TABLE_PATH = str(ROOT / "experiments/diabetes.csv")
TRAIN_CODE = "import ann_exp; ann_exp.train('diabetes', trials=6, logged_models=1)"


class CellOutput(NamedTuple):
    error_name: str | None
    text: str
    html: str


@pytest.fixture(scope="module")
def kernel(module_directory):
    manager, client = start_new_kernel(cwd=str(module_directory))
    assert manager.ip == "127.0.0.1"
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def execute_cell(kernel, code, interrupt_on=None):
    """Execute `code`, and interrupt the kernel once it has printed the text `interrupt_on`."""
    manager, client = kernel
    texts = []
    html_fragments = []

    def record_message(message):
        text = message["content"].get("text", "")
        if interrupt_on and interrupt_on in text and interrupt_on not in "".join(texts):
            manager.interrupt_kernel()
        texts.append(text)
        html_fragments.append(message["content"].get("data", {}).get("text/html", ""))

    reply = client.execute_interactive(code, output_hook=record_message, timeout=200)
    return CellOutput(reply["content"].get("ename"), "".join(texts), "".join(html_fragments))


@pytest.fixture(scope="module")
def interrupted_output(kernel):
    return execute_cell(kernel, TRAIN_CODE, interrupt_on="3/6 trials")


@pytest.fixture(scope="module")
def resumed_output(kernel, interrupted_output):
    return execute_cell(kernel, TRAIN_CODE)


def test_search_draws_progress_bar(interrupted_output):
    assert "\r█" in interrupted_output.text


def test_interrupted_search_keeps_finished_trials(interrupted_output):
    assert interrupted_output.error_name == "KeyboardInterrupt"
    assert "Finished trials are kept" in interrupted_output.text


def test_interrupted_search_resumes(resumed_output):
    assert resumed_output.error_name is None
    assert "Resuming" in resumed_output.text


def test_train_result_renders_report(resumed_output):
    assert "<iframe" in resumed_output.html
    assert "How good it is" in resumed_output.html


@pytest.mark.usefixtures("resumed_output")
@pytest.mark.parametrize(
    ("function_name", "expected_html"), [("predict", "<table"), ("evaluate", "as at training")]
)
def test_scoring_result_renders_html(kernel, function_name, expected_html):
    code = f"ann_exp.{function_name}('diabetes', {TABLE_PATH!r}, quiet=True)"
    assert expected_html in execute_cell(kernel, code).html
