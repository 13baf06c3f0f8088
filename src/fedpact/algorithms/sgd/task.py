"""The publisher's means of training: the encoded data, the model and its score."""

import hashlib
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.local_steps import TensorExamples
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.dictionary import input_entries
from fedpact.data.encoder import Encoder
from fedpact.data.partition import validation_rows
from fedpact.errors import SettingError
from fedpact.federation.task import TaskSpec
from fedpact.models.building import build_model, layer_names, rebuilt_weights, user_forwards
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import FrozenWeights, ModelMetadata
from fedpact.models.modules import weights_hash
from fedpact.models.scaling import OutputScaling, fit_scaling
from fedpact.models.vetting import learner_for

_MOST_SCALING_ROWS = 2000
_LARGEST_AMOUNT = 3  # times the largest public one. Under a logarithm, a far input would make an amount explode.


def _probe_rows(data: Dataset) -> Examples:
    """A few public rows to try a model on. They are made up if there are none."""
    if len(data.publisher):
        return data.publisher.take(slice(8))
    encoder, rng = data.encoder, np.random.default_rng(0)
    features = np.array(encoder.centre) + rng.uniform(-1, 1, (8, *encoder.shape)) * encoder.scale
    return Examples(features, encoder.target.made_up(8, rng))


class LearningTask:
    """A `TaskSpec` with its model built and vetted, and its public rows on the training device.

    `training_rows` are those that the publisher may train on.
    """

    def __init__(self, spec: TaskSpec) -> None:
        self.spec, self.data, self.metric = spec, spec.dataset, spec.metric
        self.training_rows = self._validation_rows = spec.dataset.publisher
        if spec.warm_start:
            kept_out = validation_rows(self.training_rows)
            self.training_rows, self._validation_rows = (
                self.training_rows.without(kept_out),
                self.training_rows.take(kept_out),
            )
        encoder = spec.dataset.encoder.whitened(self.training_rows.features) if spec.whiten else spec.dataset.encoder
        self.encoder = encoder.balanced() if spec.balance_classes else encoder
        if spec.device != "cpu" and int(spec.device[5:] or 0) >= torch.cuda.device_count():
            raise SettingError(f'training.device is {spec.device!r}, but PyTorch finds no such GPU. Use "cpu".')
        if spec.power and (self._label_limits[0] < 0 or encoder.label_centre <= 0):
            raise SettingError("training.loss is for amounts, but labels are negative or all zero. Leave it out.")
        module = build_model(spec.model, self.encoder, spec.seed).to(spec.device)
        builtin = spec.model if isinstance(spec.model, Builtin) else None
        layers = None if builtin else layer_names(module)
        self._metadata, self._built = (
            ModelMetadata(encoder=self.encoder, metric=self.metric, builtin=builtin, layers=layers, power=spec.power),
            module,
        )
        self.first_metadata = self._metadata
        """As owners have it: before any private scaling, and with no hash of frozen weights."""
        self._public: dict[int, TensorExamples] = {}
        self.probe = probe = self.encoded(_probe_rows(self.data))
        self.learner = learner_for(
            module,
            probe.features,
            probe.labels,
            self.encoder.target,
            private=spec.private,
            loss=spec.loss,
            power=spec.power,
        )

    @cached_property
    def _label_limits(self) -> tuple[float, float]:
        target, labels = self.data.encoder.target, self.data.publisher.labels
        if not len(labels):
            return target.stated_range or (-np.inf, np.inf)
        if (amounts := target.amounts(labels)) is None or amounts.min() < 0:
            return -np.inf, np.inf
        return 0.0, _LARGEST_AMOUNT * (float(amounts.max()) or np.inf) if self.spec.power else np.inf

    @property
    def output_limits(self) -> tuple[float, float]:
        """What a saved model's number lies between, encoded: the stated range, or zero if no public one is below."""
        low, high = (np.array(self._label_limits) - self.encoder.label_centre) / self.encoder.label_scale
        return float(low), float(high)

    @cached_property
    def _left_out(self) -> dict[str, Tensor]:
        return (
            {}
            if self._metadata.builtin
            else rebuilt_weights(self._built, self.spec.model, self.encoder, self.spec.seed)
        )

    @cached_property
    def _frozen(self) -> FrozenWeights | None:
        return (
            FrozenWeights(keys=sorted(self._left_out), sha256=weights_hash(self._left_out)) if self._left_out else None
        )

    @property
    def metadata(self) -> ModelMetadata:
        """What a saved model holds beside its weights."""
        return ModelMetadata(**dict(self._metadata) | {"frozen": self._frozen})

    def fingerprints(self) -> dict[str, str]:
        """Of the data, and of the model's layout and code. First weights vary with PyTorch, so they are left out."""
        layout = [(name, tuple(value.shape)) for name, value in self.learner.named(self.learner.initial()).items()]
        model = layout if self.metadata.builtin else (layout, self.metadata.layers, user_forwards(self.learner.module))
        frozen = {"frozen weights": self._frozen.sha256} if self._frozen else {}
        return self.data.fingerprints() | frozen | {"model": hashlib.sha256(repr(model).encode()).hexdigest()}

    def adopt(self, encoder: Encoder) -> None:
        """Take the scaling that private sums gave, so that the saved model has it."""
        self.encoder, self._metadata = encoder, self._metadata.model_copy(update={"encoder": encoder})

    def encoded(self, examples: Examples) -> TensorExamples:
        """Public `examples` as the model takes them."""
        return TensorExamples.of(examples.as_rows(), self.encoder, self.spec.device)

    @cached_property
    def validation(self) -> TensorExamples:
        """The publisher's rows that the federation does not train on."""
        return self.encoded(self._validation_rows)

    @cached_property
    def test(self) -> TensorExamples:
        """The rows for the reported result, which decide nothing."""
        return self.encoded(self.data.test)

    def public(self, most: int) -> TensorExamples:
        """A random part of the validation rows, in a random order."""
        if most not in self._public:
            rows = np.random.default_rng(0).permutation(len(self._validation_rows))[:most]
            self._public[most] = self.encoded(self._validation_rows.take(rows))
        return self._public[most]

    def scaling(self, parameters: Tensor, rows: TensorExamples | None = None) -> OutputScaling | None:
        """What undoes class weights and, if the task asks for that, calibrates the model on the validation `rows`."""
        weights = self.encoder.class_weights
        known = OutputScaling(factor=1, offsets=(-np.log(weights or np.ones(self.encoder.outputs))).tolist())
        if self.spec.scale_outputs and self.encoder.target.loss == "softmax":
            rows = rows or self.public(_MOST_SCALING_ROWS)
            if (outputs := self.learner.outputs(parameters, rows.features)).isfinite().all():
                return fit_scaling(outputs, rows.labels, known)
        return known if weights else None

    def outputs(self, parameters: Tensor, rows: TensorExamples, scaling: OutputScaling | None = None) -> Tensor:
        """As the saved model gives them. By default with its own `scaling`."""
        outputs, scaling = self.learner.outputs(parameters, rows.features), scaling or self.scaling(parameters)
        return scaling.apply(outputs) if scaling else outputs

    def score(self, parameters: Tensor, rows: TensorExamples, scaling: OutputScaling | None = None) -> float:
        """The task's metric. NaN if the model's outputs are not finite."""
        outputs = self.outputs(parameters, rows, scaling)
        return self.score_of(outputs, rows.labels) if outputs.isfinite().all() else np.nan

    def score_of(self, outputs: Tensor, labels: Tensor) -> float:
        """The task's metric for one model's `outputs` and encoded `labels`."""
        return float(self.encoder.target.score(self.metric, outputs.cpu().numpy(), labels.cpu().numpy()))

    def contents(self, parameters: Tensor, scaling: OutputScaling | None) -> tuple[ModelMetadata, dict[str, Tensor]]:
        """What the model's file holds."""
        # With no public row, the scaling that private sums gave tells more than the stated ranges.
        entries = tuple(input_entries(self.data)) if len(self.data.publisher) else ()
        metadata = ModelMetadata(**dict(self.metadata) | {"scaling": scaling, "entries": entries})
        return metadata, self.learner.state_dict(parameters, without=self._left_out)
