"""Serialization schemas: the stored keys of each class, and migrations between format versions.

To change a format, edit its `StoredRecord`, increment the version of its `StoredFormat`, and add
the migration from the previous version.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, NamedTuple

from ...errors import NewerFormatError

# Deserialized plain values: a record is a dict of its fields, and a sequence is a tuple.
type StoredContent = dict[str, Any]
type RecordType = StoredRecord[Any] | StoredUnion
# A list of one record type declares a sequence of that type.
type FieldType = type | UnionType | RecordType | list[RecordType]

RECORD_NAME_KEY = "__record__"  # The key of a record's stored name in its `StoredContent`.


class StoredField(NamedTuple):
    """The Python attribute that a stored key maps to, and the type of its value."""

    attribute: str
    value_type: FieldType


class StoredRecord[T]:
    """The stored name and keys of a class, and the `factory` that builds it from its attributes.

    The name and the keys of `fields` are part of the stored format, and never follow a rename.
    """

    def __init__(self, name: str, factory: Callable[..., T], /, **fields: StoredField) -> None:
        self.name = name
        self.factory = factory
        self.fields = fields
        self.optional = False
        self.added_fields: StoredContent = {}

    def set_added_fields(self, **old_values: Any) -> StoredRecord[T]:
        """Declare fields that earlier versions lack, with the values that keep their behaviour.

        Several formats embed one record, and this migrates it in all of them.
        """
        self.added_fields = old_values
        return self

    @property
    def or_none(self) -> StoredRecord[T]:
        """A copy of this record whose value may also be None."""
        record = copy(self)
        record.optional = True
        return record

    def get_values(self, instance: T) -> StoredContent:
        """Return the attributes of `instance` under their stored keys."""
        return {key: getattr(instance, field.attribute) for key, field in self.fields.items()}

    def build(self, content: StoredContent) -> T:
        """Build an instance from `content`. Raise `TypeError` for a value of the wrong type."""
        content = self.added_fields | content
        attributes = {
            field.attribute: self._build_value(key, content[key])
            for key, field in self.fields.items()
        }
        return self.factory(**attributes)

    def _build_value(self, key: str, value: Any) -> Any:
        value_type = self.fields[key].value_type
        if isinstance(value_type, list):
            return tuple(map(value_type[0].build, value))
        if isinstance(value_type, StoredUnion):
            return value_type.build(value)
        if isinstance(value_type, StoredRecord):
            return None if value is None and value_type.optional else value_type.build(value)
        if not isinstance(value, value_type):
            raise TypeError(f"{self.name}.{key} is a {type(value).__name__}")
        return value


class StoredUnion:
    """A tagged union of `records`. The stored name of the record is the tag."""

    def __init__(self, *records: StoredRecord[Any]) -> None:
        self.records = {record.name: record for record in records}

    def select_record(self, instance: object) -> StoredRecord[Any]:
        """Return the record whose factory is the class of `instance`."""
        for record in self.records.values():
            if record.factory is type(instance):
                return record
        raise TypeError(f"{type(instance).__name__} has no stored record.")

    def build(self, content: StoredContent) -> Any:
        return self.records[content[RECORD_NAME_KEY]].build(content)


@dataclass(frozen=True)
class StoredFormat:
    """The current `version` of a stored format. Error messages call the format `name`."""

    name: str
    version: int
    # `migrations[n]` converts the content of version n to version n + 1.
    migrations: Mapping[int, Callable[[StoredContent], StoredContent]] = field(default_factory=dict)

    def check_version(self, stored_version: int | str) -> None:
        """Raise `NewerFormatError` if `stored_version` is later than this release can read."""
        if int(stored_version) > self.version:
            raise NewerFormatError(
                f"A newer ann-exp wrote this {self.name}: it is in format {stored_version}, and "
                f"this release reads up to format {self.version}. Upgrade ann-exp."
            )

    def migrate(self, stored_version: int, content: StoredContent) -> StoredContent:
        """Convert `content` from `stored_version` to the current version."""
        self.check_version(stored_version)
        for version in range(stored_version, self.version):
            content = self.migrations[version](content)
        return content
