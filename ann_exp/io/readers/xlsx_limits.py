"""Check from its XML that an xlsx worksheet fits in memory, before calamine loads it.

calamine allocates a dense grid up to the furthest cell, at 32 bytes per cell, empty or not. One
stray cell can therefore exhaust memory, as can a zip bomb.
"""

import re
import zipfile
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import check_compression_ratio

_MAX_UNCHECKED_CELL_COUNT = 5_000_000
_DIMENSION_SEARCH_BYTES = 4096
_DIMENSION_PATTERN = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_NON_EMPTY_CELL_PATTERN = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"(?:[^>]*[^/>])?>')
_WORKBOOK_MEMBER = "xl/workbook.xml"
_RELATIONSHIPS_MEMBER = "xl/_rels/workbook.xml.rels"


def check_sheet_size(path: Path, sheet_name: str) -> None:
    """Raise `InputError` if the sheet `sheet_name` of `path` is too large. Only xlsx is checked."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        uncompressed_size = sum(member.file_size for member in archive.filelist)
        check_compression_ratio(uncompressed_size, path.stat().st_size, path)
        member_name = _find_sheet_member(archive, sheet_name)
        if not member_name:
            return
        # A dense sheet has fewer cells than its XML has bytes.
        max_cell_count = max(_MAX_UNCHECKED_CELL_COUNT, archive.getinfo(member_name).file_size)
        with archive.open(member_name) as file:
            dimension = _DIMENSION_PATTERN.search(file.read(_DIMENSION_SEARCH_BYTES))
        if dimension and _parse_column_letters(dimension[1]) * int(dimension[2]) <= max_cell_count:
            return
        # Formatting alone can extend the declared dimension, so only non-empty cells count.
        references = _NON_EMPTY_CELL_PATTERN.findall(archive.read(member_name))
    column_letters = {letters for letters, _ in references}
    last_column = max(column_letters, key=_parse_column_letters, default=b"A")
    last_row = max((int(row_number) for _, row_number in references), default=1)
    if _parse_column_letters(last_column) * last_row > max_cell_count:
        raise InputError(
            f"{path}: the sheet {sheet_name!r} is nearly empty, but has cells as far out as column "
            f"{last_column.decode()} and row {last_row:,}. Clear the cells outside the table."
        )


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    """Return the member of `archive` that holds `sheet_name`, or None for an unusual layout."""
    if not {_WORKBOOK_MEMBER, _RELATIONSHIPS_MEMBER} <= set(archive.namelist()):
        return None
    workbook = ElementTree.fromstring(archive.read(_WORKBOOK_MEMBER))
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_MEMBER))
    sheet = next(
        node for node in workbook.iterfind(".//{*}sheet") if node.get("name") == sheet_name
    )
    relationship_id = next(value for name, value in sheet.items() if name.endswith("}id"))
    relationship = next(node for node in relationships if node.get("Id") == relationship_id)
    return str(PurePosixPath("/xl", relationship.attrib["Target"])).removeprefix("/")


def _parse_column_letters(letters: bytes) -> int:
    """Return the column number for `letters`: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
