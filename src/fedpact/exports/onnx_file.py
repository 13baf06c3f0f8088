"""A model as one ONNX file, from raw columns to answers."""

import json
import math
from importlib.metadata import version
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from fedpact.errors import InputError
from fedpact.exports.graph import DOUBLE, OPSETS, TEXT, WHOLE, Graph, Wire, side_by_side
from fedpact.exports.inputs import column_input, features_of
from fedpact.exports.networks import model_outputs
from fedpact.exports.results import Export, OnnxInput
from fedpact.files import write_whole
from fedpact.models.metadata import ModelMetadata
from fedpact.models.predictor import Predictor
from fedpact.targets.survival import LARGEST_LOG

_IR_VERSION = 10  # the first with these operators, so that older runtimes open the file


def refuse_unexportable(metadata: ModelMetadata) -> None:
    """Name the part of a model that ONNX cannot hold."""
    encoder = metadata.encoder
    if texts := [column.name for column in encoder.columns or () if column.text]:
        what = f"The free text in the column {', '.join(texts)}"
        mend = "Use `predict()`, or train with it in training.ignore_columns."
    elif encoder.extractor:
        what, mend = f"The extractor {encoder.extractor.kind!r}", "Use the model from Python."
    elif metadata.builtin is None and not metadata.is_ensemble:
        what, mend = "A network of your own", "Its file holds no code. Use it from Python, or train a built-in model."
    else:
        return
    raise InputError(f"{what} cannot be exported to ONNX. {mend}")


def write_onnx(model: Predictor, path: Path) -> Export:
    """For a `model` that `refuse_unexportable` has passed."""
    graph, encoder = Graph(), model.metadata.encoder
    if columns := encoder.columns:
        cells = side_by_side([column_input(graph, column, encoder.decimal).upright() for column in columns])
        outputs = graph.in_parts(
            cells, len(columns), lambda part: model_outputs(features_of(part, columns), model), encoder.outputs
        )
    else:
        numbers = graph.input("features", DOUBLE, encoder.shape, f"An array of {encoder.shape} for each row.")
        outputs = graph.in_parts(
            numbers.op("Flatten"), math.prod(encoder.shape), lambda part: model_outputs(part, model), encoder.outputs
        )
    _answer(graph, outputs, model)
    proto = helper.make_model(
        graph.proto("model"),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="fedpact",
        producer_version=version("fedpact"),
    )
    helper.set_model_props(proto, {"classes": json.dumps(model.classes)})
    write_whole(path, proto.SerializeToString())
    inputs = [
        OnnxInput(name=i.name, type="string" if i.type.tensor_type.elem_type == TEXT else "double", takes=i.doc_string)
        for i in graph.inputs
    ]
    return Export(file=path, inputs=inputs, outputs=[one.name for one in graph.outputs], classes=model.classes)


def _answer(graph: Graph, outputs: Wire, model: Predictor) -> None:
    """As `predict` and `probabilities` do."""
    encoder, names = model.metadata.encoder, np.array(model.classes)
    if encoder.tags:
        graph.output("prediction", outputs > 0.0, TensorProto.BOOL, names.shape)
        graph.output("probabilities", outputs.op("Sigmoid"), DOUBLE, names.shape)
    elif encoder.classes:
        evidence = outputs - np.log(encoder.class_shares) if model.metadata.metric == "balanced_accuracy" else outputs
        chosen = evidence.op("ArgMax", axis=1, keepdims=0).pick(names)
        graph.output("prediction", chosen, WHOLE if names.dtype.kind == "i" else TEXT)
        graph.output("probabilities", outputs.op("Softmax"), DOUBLE, names.shape)
    elif encoder.follow_up:
        hazards = outputs.column(0).op("Clip", -LARGEST_LOG, LARGEST_LOG).op("Exp") * (1 / encoder.label_scale)
        graph.output("prediction", hazards, DOUBLE)
    else:
        numbers = outputs.column(0) * encoder.label_scale + encoder.label_centre
        graph.output("prediction", (numbers.op("Abs") < 1e-6 * abs(encoder.label_centre)).where(0.0, numbers), DOUBLE)
