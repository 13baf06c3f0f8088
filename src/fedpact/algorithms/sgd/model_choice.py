"""Set the trained model beside the one that the publisher fits alone, and choose what is handed over."""

from collections.abc import Iterable
from functools import cached_property

from fedpact.algorithms.boosting.own_model import own_model_of
from fedpact.algorithms.leads import lead, lead_interval
from fedpact.algorithms.sgd.adapting import adapted
from fedpact.algorithms.sgd.fitted import FittedEnsemble, FittedNetwork
from fedpact.algorithms.sgd.held_out import held_out_outputs, own_spec
from fedpact.arrays import Floats
from fedpact.contract import WarmStart
from fedpact.data.partition import validation_rows
from fedpact.federation.algorithm import AlgorithmResult, Baseline
from fedpact.models.blend import OWN_PREFIX, Blend
from fedpact.models.metadata import ModelMetadata
from fedpact.models.network_predictor import model_file
from fedpact.parallel import one_thread
from fedpact.scores import ScoreInterval

_SHOWN = 1.01  # standard errors. One row alone shows nothing, and it lies exactly one away.


class ModelChoice:
    """Test rows give the scores, and the publisher's other rows alone decide what is saved.

    That lies `share` of the way from the publisher's `own` model to the `joint` one.
    """

    def __init__(self, joint: FittedNetwork, baseline: Baseline, start: WarmStart | None) -> None:
        self.joint, self.baseline, task = joint, baseline, joint.task
        self._target, self._metric, self._test = task.encoder.target, task.metric, task.data.test
        self._blend: Blend | None = None
        self.share, self.deciding_rows = 1.0, 0
        self.own: FittedEnsemble | FittedNetwork | None
        with one_thread():
            ensemble = own_model_of(task.spec).ensemble if baseline.is_ensemble else None
            self.own = FittedEnsemble(task.spec, ensemble) if ensemble else self.without_trees
            if self.own and baseline.must_be_beaten:
                self._adapt(start)
        self.joint_outputs = joint.outputs(self._test)
        self.own_outputs = self.own.outputs(self._test) if self.own else None
        self.outputs = self._saved(self.own_outputs, self.joint_outputs)
        """These three are for the test rows."""

    def _adapt(self, start: WarmStart | None) -> None:
        task, baseline = self.joint.task, self.baseline
        held_out = self._held_out = held_out_outputs(self.joint, baseline, start)
        same_kind = not baseline.is_ensemble and own_spec(task.spec, baseline) is task.spec
        lowest = task.output_limits[0]
        blend = adapted(self._target, held_out, same_kind=same_kind, lowest=lowest if lowest > -float("inf") else None)
        self.share, self.deciding_rows = blend.share if blend else 0.0, len(held_out.rows)
        self._blend = blend if blend and (blend.share < 1 or any(blend.shifts)) else None

    def _saved(self, own: Floats | None, joint: Floats) -> Floats:
        if own is None:
            return joint
        return self._blend.apply(own, joint) if self._blend else joint if self.share else own

    @cached_property
    def without_trees(self) -> FittedNetwork | None:
        """The publisher's best regression or network."""
        spec, settings = own_spec(self.joint.task.spec, self.baseline), self.baseline.fit
        return FittedNetwork.alone(spec, settings, spec.dataset.publisher) if settings else None

    def score(self, outputs: Floats) -> float:
        """Of `outputs` for the test rows."""
        return float(self._target.score(self._metric, outputs, self._target.encode(self._test.labels)))

    def interval(self, outputs: Floats, rival: Floats | float = 0.0) -> ScoreInterval:
        """That score less the `rival`'s, on the same rows."""
        return lead_interval(self._target, self._metric, self._test, outputs, rival)

    def lead(self) -> ScoreInterval | None:
        """The saved model's over the baseline. With no share, it is that of the model which was declined."""
        rival = self.own_outputs if self.baseline.stated_score is None else self.baseline.stated_score
        return None if rival is None else self.interval(self.outputs if self.share else self.joint_outputs, rival)

    def falls_short(self) -> bool:
        """Whether the publisher's rows show the saved model to be worse than a stated score."""
        if self.baseline.stated_score is None:
            return False
        if self.deciding_rows:
            rows, outputs = self._held_out.rows, self._saved(self._held_out.own, self._held_out.joint)
        else:
            publisher = self.joint.task.data.publisher
            outputs = self.joint.outputs(rows := publisher.take(validation_rows(publisher)))
        ahead, error = lead(self._target, self._metric, rows, outputs, self.baseline.stated_score)
        return ahead < -_SHOWN * error

    def _files(self) -> tuple[bytes, dict[str, bytes]]:
        """The saved model's, and those of the two that it lies between."""
        metadata, state = self.joint.contents()
        if self.own is None:
            return model_file(metadata, state), {}
        own_metadata, own_state = self.own.contents()
        others = {"own": model_file(own_metadata, own_state), "joint": model_file(metadata, state)}
        if self._blend is None:
            return others["joint" if self.share else "own"], others
        fields = dict(metadata) | {"blend": self._blend}
        if self.share < 1:
            fields["own"] = own_metadata.model_copy(update={"entries": ()})
            state = state | {OWN_PREFIX + name: array for name, array in own_state.items()}
        return model_file(ModelMetadata(**fields), state), others

    def outcome(self, recorded_score: float | None, notes: Iterable[str]) -> AlgorithmResult:
        """`recorded_score` is the joint model's in the ledger, which another machine may round otherwise."""
        stated, (file, others) = self.baseline.stated_score, self._files()
        joint = self.score(self.joint_outputs) if recorded_score is None else recorded_score
        return AlgorithmResult(
            model_file=file,
            other_models=others,
            accuracy=joint if self.outputs is self.joint_outputs else self.score(self.outputs),
            interval=self.interval(self.outputs),
            alone=self.score(self.own_outputs) if self.own_outputs is not None and stated is None else stated,
            lead=self.lead(),
            saved="federated" if self.share else "alone",
            joint=joint if others else None,
            share=self.share if others else None,
            scores=self._target.all_scores(self._metric, self.outputs, self._target.encode(self._test.labels)),
            notes=notes,
        )
