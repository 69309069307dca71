"""The argument types and the checks that several public functions share."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ann_exp.errors import InputError
from ann_exp.urls import is_url, redact_url

if TYPE_CHECKING:
    from ann_exp.io.readers.read_options import ReadOptions


class ArrowStream(Protocol):
    """A pandas, Polars or Arrow table: anything with the Arrow PyCapsule stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Data = str | PathLike[str] | ArrowStream  # a str may be a database URL, with `query`
type Names = str | Sequence[str] | None


def reject_url(option: str, data: Data | None) -> None:
    """Raise `InputError` if `data`, the value of `option`, is a URL."""
    if is_url(data):
        raise InputError(
            f"{option} takes a file on this machine, not the URL {redact_url(str(data))}. "
            "Export its rows to a file."
        )


def check_output_file(path: Path) -> None:
    """Raise `InputError` unless `path`, the value of --output, can be a file."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give --output a file name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no directory {path.parent} to write {path.name} in. Create it.")


def resolve_source(data: Data, query: str | None = None) -> Any:
    """Return the source that the readers take for `data`: a path, a query or a table."""
    if isinstance(data, str | PathLike) and not (query or is_url(data)):
        return Path(data).expanduser()  # A plain path does not wait for pandas to be imported.
    from ann_exp.io.reading import make_source

    return make_source(data, query)


def make_read_options(encoding: str | None, decimal: Any, date_order: Any) -> ReadOptions:
    """Validate the three options that say how a file is written."""
    from ann_exp.io.readers.read_options import ReadOptions

    for option, value, choices in (
        ("--decimal", decimal, ("point", "comma")),
        ("--date-order", date_order, ("day-first", "month-first")),
    ):
        if value is not None and value not in choices:
            raise InputError(f"{option} is {' or '.join(choices)}, not {value!r}.")
    return ReadOptions(encoding or "utf-8", decimal, date_order)
