"""Progress output for a terminal and for a log file."""

import io
from contextlib import redirect_stderr

import pytest

from ann_exp.progress import Progress


class FakeTerminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


def capture_progress(stream, quiet=False, status="best 0.5"):
    with redirect_stderr(stream), Progress(quiet).open_bar("trials") as update:
        for completed_count in (1, 2):
            update(completed_count, status, 2)
    return stream.getvalue()


def test_terminal_bar_is_redrawn_at_each_update():
    *_, halfway, complete = dict.fromkeys(capture_progress(FakeTerminal()).strip().split("\r"))
    assert halfway.startswith("█")
    assert "1/2 trials, best 0.5" in halfway
    assert "2/2 trials, best 0.5" in complete


def test_log_gets_plain_line_on_completion():
    assert capture_progress(io.StringIO()) == "2/2 trials, best 0.5\n"


@pytest.mark.parametrize("stream_class", [FakeTerminal, io.StringIO])
def test_control_characters_in_status_are_escaped(stream_class):
    assert "\N{REPLACEMENT CHARACTER}[2J" in capture_progress(stream_class(), status="\x1b[2J")


def test_quiet_progress_prints_nothing():
    assert capture_progress(FakeTerminal(), quiet=True) == ""
