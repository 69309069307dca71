"""Serialization of records: round trips, migrations and corrupt archives."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

from ann_exp.errors import CorruptArtifactError, NewerFormatError
from ann_exp.runtime.mlp import DenseLayer
from ann_exp.runtime.serialization.archive import deserialize_record, serialize_record
from ann_exp.runtime.serialization.model_format import LAYER_RECORD, MODEL_FORMAT, MODEL_RECORD
from ann_exp.runtime.serialization.stored_formats import (
    StoredField,
    StoredFormat,
    StoredRecord,
    StoredUnion,
)
from ann_exp.tracking.artifact_formats import (
    CHECKPOINT_RECORD,
    EXTERNAL_MODEL_FORMAT,
    EXTERNAL_MODEL_RECORD,
    ROW_INDEX_FORMAT,
    ROW_INDEX_RECORD,
)
from ann_exp.tracking.registry.alias_history import ALIAS_CHANGE_RECORD, HISTORY_FORMAT
from ann_exp.workflows.predict.manifests import MANIFEST_FORMAT, MANIFEST_RECORD

FORMAT_1 = StoredFormat("layer", 1)
LAYER = DenseLayer(np.arange(6, dtype=np.float32).reshape(1, 2, 3), np.ones((1, 1, 3)))
SERIALIZED_LAYER = serialize_record(FORMAT_1, LAYER_RECORD, LAYER)


def test_record_survives_round_trip():
    loaded = deserialize_record(FORMAT_1, LAYER_RECORD, SERIALIZED_LAYER)
    np.testing.assert_array_equal(loaded.kernel, LAYER.kernel, strict=True)
    assert serialize_record(FORMAT_1, LAYER_RECORD, loaded) == SERIALIZED_LAYER


def test_migrations_are_applied_in_order():
    @dataclass
    class Renamed:
        weights: np.ndarray
        units: int

    migrations = {
        1: lambda content: {"weights": content["kernel"]},
        2: lambda content: content | {"units": content["weights"].shape[-1]},
    }
    record = StoredRecord(
        "Layer",
        Renamed,
        weights=StoredField("weights", np.ndarray),
        units=StoredField("units", int),
    )
    assert (
        deserialize_record(StoredFormat("layer", 3, migrations), record, SERIALIZED_LAYER).units
        == 3
    )


def test_newer_format_asks_for_upgrade():
    with pytest.raises(NewerFormatError, match=r"format 2.*Upgrade ann-exp"):
        deserialize_record(
            FORMAT_1, LAYER_RECORD, serialize_record(StoredFormat("layer", 2), LAYER_RECORD, LAYER)
        )


def test_truncated_archive_is_reported_as_corrupt():
    with pytest.raises(CorruptArtifactError):
        deserialize_record(FORMAT_1, LAYER_RECORD, SERIALIZED_LAYER[:200])


def test_flipped_bit_is_reported_as_corrupt_or_is_harmless():
    for bit in range(0, 8 * len(SERIALIZED_LAYER), 3):
        flipped = bytearray(SERIALIZED_LAYER)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            loaded = deserialize_record(FORMAT_1, LAYER_RECORD, bytes(flipped))
        except CorruptArtifactError:
            continue
        assert serialize_record(FORMAT_1, LAYER_RECORD, loaded) == SERIALIZED_LAYER


@pytest.mark.parametrize(
    "stored_format",
    [MODEL_FORMAT, ROW_INDEX_FORMAT, EXTERNAL_MODEL_FORMAT, HISTORY_FORMAT, MANIFEST_FORMAT],
)
def test_every_earlier_version_has_migration(stored_format):
    assert sorted(stored_format.migrations) == list(range(1, stored_format.version))


@pytest.mark.parametrize(
    "root",
    [
        MODEL_RECORD,
        ROW_INDEX_RECORD,
        CHECKPOINT_RECORD,
        ALIAS_CHANGE_RECORD,
        EXTERNAL_MODEL_RECORD,
        MANIFEST_RECORD,
    ],
)
def test_every_attribute_has_a_stored_key(root):
    pending = [root]
    while pending:
        record = pending.pop()
        # An external model's function is loaded from its own files.
        attributes = set(inspect.signature(record.factory).parameters) - {"predict_function"}
        assert attributes == {field.attribute for field in record.fields.values()}
        for field in record.fields.values():
            is_sequence = isinstance(field.value_type, list)
            item_type = field.value_type[0] if is_sequence else field.value_type
            if isinstance(item_type, StoredRecord):
                pending.append(item_type)
            elif isinstance(item_type, StoredUnion):
                pending.extend(item_type.records.values())


def test_union_restores_class_of_each_item():
    @dataclass
    class Tree:
        depth: int

    @dataclass
    class Container:
        items: tuple

    union = StoredUnion(LAYER_RECORD, StoredRecord("Tree", Tree, depth=StoredField("depth", int)))
    record = StoredRecord("Container", Container, items=StoredField("items", [union]))
    data = serialize_record(FORMAT_1, record, Container((Tree(3), LAYER)))
    tree, layer = deserialize_record(FORMAT_1, record, data).items
    assert tree == Tree(3)
    assert isinstance(layer, DenseLayer)
