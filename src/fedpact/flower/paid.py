"""Payouts for a Flower strategy that knows nothing of fedpact."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fedpact.ledger.records import Round
from fedpact.names import tidy_name
from fedpact.publisher.recorder import plan_and_contract, recording
from fedpact.publisher.run_folder import scenario_for
from fedpact.scenario import load
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source


class Paid(Strategy):
    """Wrap a strategy, so that the owners whom `scenario` plans for are paid for the rounds that they give.

    A node is the owner under whose name it was registered, or the one that `names` gives for its ID. Other nodes
    are neither asked nor aggregated. The ledger and the payouts go to the folder `out`, from which a run resumes.
    """

    def __init__(
        self, strategy: Strategy, scenario: Source, out: str | os.PathLike[str], names: Mapping[int, str] | None = None
    ) -> None:
        self.strategy, self._scenario, self._out, self._names = strategy, load(scenario), Path(out), names
        if self._scenario.privacy or self._scenario.payments.chosen_valuation:
            raise self._scenario.problem(
                "a wrapped strategy is paid by samples alone, as fedpact sees neither its noise nor its model. Remove "
                "[privacy] and [payments], or use `deploy()`."
            )

    def start(self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, *args: Any, **options: Any) -> Result:
        """Run the wrapped strategy's own loop for the rounds that the folder lacks, and pay."""
        job = Job(scenario_for(load(self._scenario, {"training.rounds": num_rounds}), self._out))
        with recording(self._out, job.scenario, *plan_and_contract(job, self._out), {}) as self._recorder:
            self._done, self._arrays = len(self._recorder.rounds), initial_arrays
            if self._recorder.checkpoint:
                kept = safetensors.numpy.load(self._recorder.checkpoint)
                self._arrays = ArrayRecord({key: Array(kept[key]) for key in initial_arrays})
            result = super().start(grid, self._arrays, self._recorder.rounds_left, *args, **options)
            self._recorder.close(self._model())
        result.arrays = self._arrays
        return result

    def _model(self) -> bytes:
        return safetensors.numpy.save({key: array.numpy() for key, array in self._arrays.items()})

    def _to_owners(self, messages: Iterable[Message], grid: Grid) -> list[Message]:
        places = {name: owner for owner, name in enumerate(self._recorder.contract.names)}
        messages, nodes = list(messages), dict[int, int]()  # the strategy waits for nodes, so they are listed after it
        for node in sorted(grid.get_nodes(), key=lambda node: node.registered_at):
            name = tidy_name(node.name if self._names is None else self._names.get(node.node_id, ""))
            if name in places:
                nodes.setdefault(places[name], node.node_id)
        self._owner_of = {node: owner for owner, node in nodes.items()}
        return [message for message in messages if message.metadata.dst_node_id in self._owner_of]

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """The wrapped strategy's messages, to the contract's owners alone."""
        messages = self._to_owners(self.strategy.configure_train(server_round + self._done, arrays, config, grid), grid)
        offline = set(range(len(self._recorder.contract.owners))) - set(self._owner_of.values())
        self._dropped = dict.fromkeys(offline, "it was not connected")
        self._dropped |= {self._owner_of[m.metadata.dst_node_id]: "no update came within the timeout" for m in messages}
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Aggregate the whole replies, and record who gave one."""
        asked, dropped, kept = sorted(self._dropped), self._dropped, []
        for reply in replies:
            if (owner := self._owner_of.get(reply.metadata.src_node_id)) is None or owner not in dropped:
                continue
            if self._is_whole(reply):
                kept.append(reply)
                del dropped[owner]
            else:
                dropped[owner] = "its reply was an error, or no finite model of the right shape"
        arrays, metrics = self.strategy.aggregate_train(server_round + self._done, kept)
        self._arrays = self._arrays if arrays is None else arrays
        model = self._model()
        round_ = Round(
            number=server_round + self._done,
            asked=asked,
            dropped=dict(sorted(dropped.items())),
            checkpoint_sha256=hashlib.sha256(model).hexdigest(),
        )
        self._recorder.add_round(round_, model)
        return arrays, metrics

    def _is_whole(self, reply: Message) -> bool:
        shapes = {key: tuple(array.shape) for key, array in self._arrays.items()}
        try:
            (sent,) = (
                {key: array.numpy() for key, array in record.items()} for record in reply.content.array_records.values()
            )
            return {key: values.shape for key, values in sent.items()} == shapes and all(
                np.isfinite(v).all() for v in sent.values()
            )
        except (ValueError, TypeError, EOFError):
            return False

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """The wrapped strategy's messages, to the contract's owners alone."""
        return self._to_owners(self.strategy.configure_evaluate(server_round + self._done, arrays, config, grid), grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        """As the wrapped strategy does."""
        return self.strategy.aggregate_evaluate(server_round + self._done, replies)

    def summary(self) -> None:
        """As the wrapped strategy does."""
        self.strategy.summary()
