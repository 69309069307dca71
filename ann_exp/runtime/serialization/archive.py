"""Serialize a record as an `.npz` archive of plain arrays and a JSON manifest, without pickle."""

import io
import json
import zipfile
from typing import Any

import numpy as np

from ...errors import CorruptArtifactError
from .stored_formats import RECORD_NAME_KEY, FieldType, StoredFormat, StoredRecord, StoredUnion

MANIFEST_FILE = "outline.json"

_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,  # zipfile raises it for a corrupt encryption or compression flag.
    TypeError,
    ValueError,
)


def serialize_record[T](stored_format: StoredFormat, record: StoredRecord[T], value: T) -> bytes:
    """Serialize the fields of `value` that `record` lists. Equal values give equal bytes."""
    arrays: dict[str, np.ndarray] = {}
    manifest = {"format": stored_format.version, "content": _encode_value(value, record, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST_FILE), json.dumps(manifest, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def deserialize_record[T](stored_format: StoredFormat, record: StoredRecord[T], data: bytes) -> T:
    """Read `data`, migrate it to the current version of `stored_format`, and build `record`.

    Raise `NewerFormatError` for a later version, and `CorruptArtifactError` for invalid data.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            manifest = json.loads(archive.read(MANIFEST_FILE))
            # The content of a later version may not be decodable.
            stored_format.check_version(manifest["format"])
            content = _decode_value(manifest["content"], archive)
        return record.build(stored_format.migrate(manifest["format"], content))
    except _CORRUPTION_ERRORS as error:
        raise CorruptArtifactError(f"A saved {stored_format.name} is damaged ({error}).") from error


def _encode_value(value: Any, value_type: FieldType, arrays: dict[str, np.ndarray]) -> Any:
    """Convert `value` to JSON data. Its arrays are added to `arrays`, and referenced by name."""
    if isinstance(value_type, StoredUnion):
        value_type = value_type.select_record(value)
    if isinstance(value_type, StoredRecord) and value is not None:
        fields = {
            key: _encode_value(item, value_type.fields[key].value_type, arrays)
            for key, item in value_type.get_values(value).items()
        }
        return {"record": value_type.name, "fields": fields}
    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = np.ascontiguousarray(value)
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": {key: _encode_value(item, object, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        item_type = value_type[0] if isinstance(value_type, list) else object
        return [_encode_value(item, item_type, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode_value(value: Any, archive: zipfile.ZipFile) -> Any:
    """Convert JSON data to stored content, with the arrays of `archive` loaded."""
    match value:
        case list():
            return tuple(_decode_value(item, archive) for item in value)
        case {"array": name}:
            # Reading the whole file first verifies its checksum before its header is parsed.
            return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        case {"dict": items}:
            return {key: _decode_value(item, archive) for key, item in items.items()}
        case {"fields": items}:
            fields = {key: _decode_value(item, archive) for key, item in items.items()}
            return fields | {RECORD_NAME_KEY: value["record"]}
    return value
