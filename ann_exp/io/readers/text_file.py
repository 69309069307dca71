"""Decompress and decode a text file line by line, with limits on line length and total size."""

import codecs
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ann_exp.errors import InputError, quote_names
from ann_exp.io.readers.read_options import SUPPORTED_FORMATS_MESSAGE, check_compression_ratio

COMPRESSION_EXTENSIONS = (".gz", ".bz2", ".zst", ".xz", ".zip")
MAX_LINE_LENGTH = 4_000_000
DECOMPRESSION_ERRORS = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile)

# The `surrogateescape` error handler decodes each invalid byte to one of these lone surrogates.
_ESCAPED_BYTE_PATTERN = re.compile("[\udc80-\udcff]")


def open_bytes(path: Path) -> IO[bytes] | Any:
    """Open `path` as a binary stream, decompressed according to its extension."""
    extension = path.suffix.lower()
    if extension == ".xz":
        return lzma.open(path)
    if extension == ".zip":
        return _open_single_zip_member(path)
    return pa.input_stream(path)


def _open_single_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        member_names = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not name.startswith("__MACOSX/")
        ]
        if len(member_names) != 1:
            raise InputError(
                f"{path} holds {quote_names(member_names) or 'nothing'}. Unpack it, and name one."
            )
        return archive.open(member_names[0])


def iterate_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines of `path` with their line endings. Raise `InputError` at an invalid one."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        file_size = path.stat().st_size
        uncompressed_size = 0
        # A strict decoder fails on a whole buffer. `surrogateescape` identifies the exact line.
        with io.TextIOWrapper(
            open_bytes(path), encoding=codec, errors="surrogateescape", newline=""
        ) as file:
            lines = iter(partial(file.readline, MAX_LINE_LENGTH), "")
            for line_number, line in enumerate(lines, 1):
                if len(line) == MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path}, line {line_number} reaches the limit of {len(line):,} "
                        "characters. Check the file's line breaks, or remove columns."
                    )
                is_binary = line_number == 1 and "\0" in line
                if is_binary or (not line.isascii() and _ESCAPED_BYTE_PATTERN.search(line)):
                    raise _build_decode_error(path, encoding, line_number)
                uncompressed_size += len(line)
                check_compression_ratio(uncompressed_size, file_size, path)
                yield line
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is unknown. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise _build_decode_error(path, encoding, 1) from error
    except DECOMPRESSION_ERRORS as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _build_decode_error(path: Path, encoding: str, line_number: int) -> InputError:
    message = (
        f"{path}, line {line_number}: the text is not {encoding}. Name its encoding with "
        "--encoding (Excel on Windows writes cp1252 or utf-16), or save the file as UTF-8."
    )
    if line_number == 1:
        message += f" If it is not text, check its extension: {SUPPORTED_FORMATS_MESSAGE}."
    return InputError(message)
