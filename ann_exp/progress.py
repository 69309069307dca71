"""Report status messages and progress on standard error.

A terminal or a notebook gets a tqdm progress bar. A log file gets an occasional plain line.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

from ann_exp.escaping import escape_control_characters

# The arguments are the completed count, a status text, and the total count if it is known.
type ProgressCallback = Callable[[int, str, int | None], None]

_BAR_FORMAT = "{bar:20} {desc} [{elapsed}]"
_COUNTER_FORMAT = "{desc} [{elapsed}]"  # This is used while the total is unknown.
_LOG_INTERVAL_SECONDS = 3


@dataclass(frozen=True)
class Progress:
    """A progress reporter, which prints nothing if `quiet` is true."""

    quiet: bool = False

    def print_message(self, text: str) -> None:
        """Print `text` with its control characters escaped, above any open progress bar."""
        if self.quiet:
            return
        is_terminal = sys.stderr.isatty()
        with _load_bar_class().external_write_mode(sys.stderr) if is_terminal else nullcontext():
            print(escape_control_characters(text), file=sys.stderr, flush=True)

    @contextmanager
    def open_bar(self, unit: str) -> Iterator[ProgressCallback]:
        """Yield a callback that reports progress, counted in `unit`, such as "trials"."""
        if self.quiet or not _is_interactive():
            yield self._make_log_callback(unit)
            return
        with _load_bar_class()(
            desc=_format_progress(0, None, unit, ""),
            bar_format=_COUNTER_FORMAT,
            file=sys.stderr,
            dynamic_ncols=sys.stderr.isatty(),
        ) as bar:

            def update_bar(completed_count: int, status: str, total_count: int | None) -> None:
                bar.n = completed_count
                bar.total = total_count
                bar.bar_format = _BAR_FORMAT if total_count else _COUNTER_FORMAT
                bar.set_description_str(
                    _format_progress(completed_count, total_count, unit, status)
                )

            yield update_bar

    def _make_log_callback(self, unit: str) -> ProgressCallback:
        """Return a callback that prints a line at intervals, and on completion."""
        last_print_time = time.monotonic()

        def log_progress(completed_count: int, status: str, total_count: int | None) -> None:
            nonlocal last_print_time
            is_due = time.monotonic() - last_print_time > _LOG_INTERVAL_SECONDS
            if is_due or completed_count == total_count:
                last_print_time = time.monotonic()
                self.print_message(_format_progress(completed_count, total_count, unit, status))

        return log_progress


def _is_interactive() -> bool:
    """Return whether standard error can redraw a line. A notebook can, though it is not a TTY."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


@cache
def _load_bar_class() -> Any:
    """Import tqdm, and return a subclass that starts no background thread or process."""
    from tqdm import tqdm

    class ProgressBar(tqdm):  # type: ignore[misc]
        monitor_interval = 0

    # The default is a multiprocessing lock, which starts a resource tracker process.
    ProgressBar.set_lock(threading.RLock())
    return ProgressBar


def _format_progress(completed_count: int, total_count: int | None, unit: str, status: str) -> str:
    text = f"{completed_count:,}"
    if total_count:
        text += f"/{total_count:,}"
    text += f" {unit}"
    if status:
        text += f", {status}"
    return escape_control_characters(text)
