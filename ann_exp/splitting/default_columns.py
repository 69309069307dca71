"""Infer columns as if the user had dropped and declared none of them.

The holdout and the row keys derive from these default columns, so that they are the same for all
variants of one table.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from ann_exp.config.experiment import TaskConfig
from ann_exp.errors import InputError
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.column_types import COLUMN_TYPES
from ann_exp.runtime.parsing.table import Table
from ann_exp.schema_inference.cell_formats import infer_number_notation
from ann_exp.schema_inference.feature_types import InferredSchema, infer_cell_formats
from ann_exp.schema_inference.identifiers import count_entities
from ann_exp.schema_inference.type_detection import detect_column_type


def list_declared_names(config: TaskConfig) -> list[str]:
    """Return the columns whose type, role or missing markers `config` sets."""
    return [*config.columns, *config.missing, *config.id]


def infer_default_columns(
    columns: InferredSchema, table: Table, declared_names: Collection[str]
) -> InferredSchema:
    """Return `columns` with none dropped, and with `declared_names` inferred from `table` alone."""
    schema = columns.schema
    declared_headers = set(table.find_columns(declared_names).values())
    declared_headers -= {schema.target.name, schema.weight.name if schema.weight else ""}
    features = [
        column for column in columns.full_schema.features if column.name not in declared_headers
    ]
    ids = set(schema.ids) - declared_headers
    entities = {
        name: count for name, count in columns.entities.items() if name not in declared_headers
    }
    detected_columns = []
    for header in sorted(declared_headers):
        number_format = infer_number_notation(table, header, ())
        kind = detect_column_type(
            table, header, missing=(), number_format=number_format, is_time_column=False
        ).kind
        if kind in COLUMN_TYPES:
            detected_columns.append(Column(header, kind, number_format=number_format))
        elif kind == "id":
            ids.add(header)
            if entity_count := count_entities(table.columns[header]):
                entities[header] = entity_count
    features += _infer_declared_formats(detected_columns, features, table)

    headers = list(table.columns)
    features.sort(key=lambda column: (column.kind == "category", headers.index(column.name)))
    if not features:  # Every column is an id or a constant, unless the user declares otherwise.
        return columns
    return columns._replace(
        schema=replace(schema, features=tuple(features), ids=tuple(sorted(ids, key=headers.index))),
        full_schema=replace(columns.full_schema, features=tuple(features)),
        entities={header: entities[header] for header in headers if header in entities},
    )


def _infer_declared_formats(
    columns: Sequence[Column], other_columns: Sequence[Column], table: Table
) -> list[Column]:
    """Return `columns` with their cell formats. One whose format is ambiguous becomes a text.

    The numbers in `other_columns` may show which decimal separator `table` uses.
    """
    context = []
    if any(column.kind == "number" for column in columns):
        context = [column for column in other_columns if column.kind == "number"]
    with suppress(InputError):
        return infer_cell_formats([*columns, *context], table)[: len(columns)]
    if len(columns) == 1:
        return [Column(columns[0].name, "text")]
    return [_infer_declared_formats([column], context, table)[0] for column in columns]
