"""Export a trained model, with its parsing, preprocessing and decision rule, as one ONNX file."""

import json
from collections.abc import Mapping
from importlib.metadata import version

import numpy as np
import onnx
from onnx import helper

from ann_exp.errors import InputError, quote_names
from ann_exp.exporting.onnx_arrays import OnnxArrayModule
from ann_exp.exporting.onnx_columns import INPUT_DTYPES, parse_input
from ann_exp.exporting.onnx_graph import GraphTensor, OnnxGraph, make_value_info
from ann_exp.exporting.onnx_strings import CONTRIB_DOMAIN, ML_DOMAIN
from ann_exp.runtime.ensemble import predict_ensemble
from ann_exp.runtime.feature_transformers import TransformContext
from ann_exp.runtime.labels import cast_labels
from ann_exp.runtime.trained_model import TrainedModel

OUTPUT_NAMES = ("prediction", "probabilities")
# Opset 20 is the first with string operators, and belongs to IR version 9.
OPSET_VERSIONS = {"": 20, ML_DOMAIN: 2, CONTRIB_DOMAIN: 1}
IR_VERSION = 9
_BATCH_AXIS = "rows"


def build_onnx_model(model: TrainedModel, metadata: Mapping[str, str]) -> bytes:
    """Return the ONNX file of `model`, with `metadata` among its properties.

    Raise `InputError` if a column of `model` cannot be expressed.
    """
    _check_columns(model)
    schema = model.schema
    graph = OnnxGraph([*schema.names, *OUTPUT_NAMES])
    xp = OnnxArrayModule(graph)
    inputs = [
        GraphTensor(graph, column.name, np.zeros((1, 1), INPUT_DTYPES[column.kind]))
        for column in schema.features
    ]
    blocks = [
        parse_input(xp, column, inputs[index], model.drift_reference.edges[index])
        for index, column in enumerate(schema.features)
    ]
    ensemble_outputs = predict_ensemble(
        TransformContext(xp, model.encoder, embed=xp.take),
        schema.target.task,
        model.members,
        xp.concatenate(blocks, axis=1),
        lambda member, member_inputs: member.build_graph(member_inputs, xp),
    )
    results = _decode_predictions(xp, model, xp.cast(ensemble_outputs, float))
    outputs = []
    for name, result in zip(OUTPUT_NAMES, results, strict=False):
        graph.nodes.append(helper.make_node("Identity", [result.name], [name]))
        shape: list[int | str] = [_BATCH_AXIS, *result.shape[1:]]
        outputs.append(make_value_info(GraphTensor(graph, name, result.sample), shape))

    input_infos = [make_value_info(tensor, [_BATCH_AXIS, 1]) for tensor in inputs]
    onnx_model = helper.make_model(
        helper.make_graph(graph.nodes, "ann_exp", input_infos, outputs, graph.initializers),
        opset_imports=[helper.make_opsetid(*item) for item in OPSET_VERSIONS.items()],
        ir_version=IR_VERSION,
        producer_name="ann-exp",
        producer_version=version("ann-exp"),
    )
    helper.set_model_props(onnx_model, {**metadata, **_describe_outputs(model)})
    onnx.checker.check_model(onnx_model)
    return bytes(onnx_model.SerializeToString())


def _check_columns(model: TrainedModel) -> None:
    """Raise `InputError` if a column of `model` has no ONNX input."""
    text_names = {text_model.column for text_model in model.encoder.text_models}
    unsupported_names = [
        column.name
        for column in model.schema.features
        if column.kind not in INPUT_DTYPES or column.name in text_names
    ]
    if unsupported_names:
        raise InputError(
            f"ONNX cannot express the text features of {quote_names(unsupported_names)}. Train a "
            "version with --drop for each such column, or export to .keras."
        )
    output_names = OUTPUT_NAMES if model.schema.target.labels else OUTPUT_NAMES[:1]
    if conflicting_names := [name for name in model.schema.names if name in output_names]:
        raise InputError(
            f"An ONNX input cannot have the name of an output: {quote_names(conflicting_names)}. "
            "Rename the column and train again, or export to .keras."
        )


def _decode_predictions(
    xp: OnnxArrayModule, model: TrainedModel, outputs: GraphTensor
) -> list[GraphTensor]:
    """Return the prediction for the ensemble's `outputs`, and a classifier's probabilities."""
    target = model.schema.target
    if not target.labels:
        return [outputs[:, 0]]
    probabilities = xp.clip(outputs, 0.0, 1.0)
    if target.task == "binary":
        class_indices = xp.cast(probabilities[:, 0] >= model.threshold, np.int64)
        probabilities = xp.concatenate([1.0 - probabilities, probabilities], axis=1)
    else:
        class_indices = xp.argmax(probabilities, axis=1)
    labels = cast_labels(target.labels).to_numpy(zero_copy_only=False)
    return [xp.take(labels, class_indices), probabilities]


def _describe_outputs(model: TrainedModel) -> dict[str, str]:
    """Return the metadata properties that say what the outputs of `model` mean."""
    target = model.schema.target
    properties = {"task": target.task, "target": target.name}
    if target.labels:
        properties["labels"] = json.dumps(target.labels, ensure_ascii=False)
    if target.task == "binary":
        properties["threshold"] = repr(float(model.threshold))
    return properties
