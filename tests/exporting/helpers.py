"""Run ONNX files and parts of their graphs."""

import numpy as np
import onnxruntime
import pyarrow as pa
from onnx import helper

from ann_exp.exporting.onnx_arrays import OnnxArrayModule
from ann_exp.exporting.onnx_columns import INPUT_DTYPES, parse_input
from ann_exp.exporting.onnx_graph import GraphTensor, OnnxGraph, make_value_info
from ann_exp.exporting.onnx_model import IR_VERSION, OPSET_VERSIONS
from ann_exp.runtime.parsing.numbers import parse_numbers


def build_column_parser(column, drift_edges=()):
    """Return a function that converts cells to the features of `column`, with onnxruntime."""
    graph = OnnxGraph([column.name])
    dtype = INPUT_DTYPES[column.kind]
    cells = GraphTensor(graph, column.name, np.zeros((1, 1), dtype))
    features = parse_input(OnnxArrayModule(graph), column, cells, np.array(drift_edges))
    inputs = [make_value_info(cells, [None, 1])]
    outputs = [make_value_info(features, [None, None])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "column", inputs, outputs, graph.initializers),
        opset_imports=[helper.make_opsetid(*item) for item in OPSET_VERSIONS.items()],
        ir_version=IR_VERSION,
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda values: session.run(None, {column.name: np.array(values, dtype)[:, None]})[0]


def assert_onnx_matches_scorer(onnx_file, model, text_rows):
    """Assert that `onnx_file` predicts as `model` does, for a DataFrame of strings."""
    session = onnxruntime.InferenceSession(onnx_file)
    number_formats = {column.name: column.number_format for column in model.schema.features}
    inputs = {}
    for column in session.get_inputs():
        cells = text_rows[column.name].tolist()
        if column.type == "tensor(string)":
            inputs[column.name] = np.array(cells, object)[:, None]
        else:
            # This removes units and thousands separators, but leaves the sentinels to the graph.
            parsed = parse_numbers(pa.array(cells), number_formats[column.name])
            inputs[column.name] = parsed.values[:, None]
    predictions, *probabilities = session.run(None, inputs)
    expected = model.predict(text_rows)
    if probabilities:
        assert predictions.tolist() == expected.prediction.tolist()
        np.testing.assert_allclose(
            probabilities[0], expected.filter(like="probability_"), atol=1e-5
        )
    else:
        np.testing.assert_allclose(predictions, expected.prediction, rtol=1e-5, atol=1e-5)
