"""A built-in network in ONNX, with its calibration and its blend. Its layers work in floats, as in PyTorch."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fedpact.errors import InputError
from fedpact.exports.ensembles import ensemble_outputs, standardised
from fedpact.exports.graph import DOUBLE, FLOAT, Wire
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.predictor import Predictor
from fedpact.models.scaling import OutputScaling

if TYPE_CHECKING:
    from fedpact.models.network_predictor import NetworkPredictor

_LARGEST_LOG = 20.0


def model_outputs(features: Wire, model: Predictor) -> Wire:
    """What `outputs_of` gives, for a model of either kind."""
    if isinstance(model, EnsemblePredictor):
        return ensemble_outputs(features, model)
    network, metadata, encoder = cast("NetworkPredictor", model), model.metadata, model.metadata.encoder
    values = standardised(features, encoder)
    if (whitening := encoder.whitening) and encoder.centre:
        basis = np.array(whitening.directions).reshape(-1, len(encoder.centre))
        values = (values - ((values @ basis.T) * np.array(whitening.shrink)) @ basis) * whitening.gain
    values = values.cast(FLOAT).op("Reshape", [-1, *encoder.shape])
    for layer in network.module.children():
        values = _through(values, layer)
    outputs = values.cast(DOUBLE)
    if metadata.power:
        outputs = (outputs.op("Min", _LARGEST_LOG).op("Exp") - 1.0) * -float(encoder.target.encode(np.zeros(1))[0])
    if metadata.scaling:
        outputs = _calibrated(outputs, metadata.scaling)
    if not (blend := metadata.blend):
        return outputs
    outputs = outputs * (blend.share * blend.factor) + np.array(blend.shifts)
    if network.own:
        outputs += model_outputs(features, network.own) * ((1 - blend.share) * blend.own_factor)
    return outputs if blend.lowest is None else outputs.op("Max", blend.lowest)


def _through(values: Wire, layer: Any) -> Wire:
    weights = [parameter.detach().numpy() for parameter in layer.parameters()]
    match type(layer).__name__:
        case "Flatten":
            return values.op("Flatten")
        case "Unflatten":
            return values.upright()
        case "ReLU":
            return values.op("Relu")
        case "Linear":
            return values.op("Gemm", *weights, transB=1)
        case "Conv2d":
            return values.op("Conv", *weights, pads=[*layer.padding] * 2)
        case "MaxPool2d":
            return values.op("MaxPool", kernel_shape=[layer.kernel_size] * 2, strides=[layer.stride] * 2)
        case name:
            raise InputError(f"A layer of the kind {name} cannot be exported. Use the model from Python.")


def _calibrated(outputs: Wire, scaling: OutputScaling) -> Wire:
    outputs = outputs * scaling.factor + np.array(scaling.offsets)
    if scaling.curve is None:
        return outputs
    knots, values = np.array(scaling.curve.knots), np.array(scaling.curve.values)
    passed = (outputs - knots[:-1]).op("Max", 0.0).op("Min", np.diff(knots))
    return passed @ (np.diff(values) / np.diff(knots))[:, None] + float(values[0])
