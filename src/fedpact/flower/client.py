"""An owner's side. Its own file decides how it trains, and a request decides nothing but the model to start from."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from flwr.app import Message, RecordDict
from pydantic import ValidationError
from torch import Tensor

from fedpact.algorithms.sgd.local_steps import TensorExamples, clipped_updates, local_updates
from fedpact.algorithms.sgd.statistics import SCALING_KEYS, answer_query
from fedpact.arrays import Ints
from fedpact.contract import TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.data.encoding import Encoder
from fedpact.data.private import OwnerRows, read_owner_file
from fedpact.data.selection import chosen_rows, failing_rows, scoring_rows, shuffled_rows
from fedpact.data.user_data import load_owner_file
from fedpact.errors import InputError
from fedpact.federation.aggregators.base import Query
from fedpact.federation.randomness import RandomSource, SystemRandomSource
from fedpact.files import write_whole
from fedpact.flower.consents import ACCEPTANCE
from fedpact.flower.messages import Request, UnfitError, model_file_in, note, pack_note, pack_update, terms_of
from fedpact.flower.sharing import CohortMember
from fedpact.flower.sums import SumTerms
from fedpact.formats.reading import read_format
from fedpact.identity.signatures import Signed
from fedpact.ledger.statements import Statement
from fedpact.models.building import build_model
from fedpact.models.card import FORMAT as CARD_FORMAT
from fedpact.models.card import ModelCard
from fedpact.models.vetting import learner_for
from fedpact.offers.statements import keep_result
from fedpact.owner import files
from fedpact.owner.acceptance import is_from_an_offer, required_acceptance
from fedpact.owner.account import LimitError, contract_epsilon
from fedpact.owner.budget import open_account
from fedpact.tables import read_text
from fedpact.user_code import import_object

log = logging.getLogger("fedpact")
_SMALLEST_STEP = 1e-8


@dataclass(frozen=True)
class LocalData:
    """What `--engine flower` hands to an owner's process, in place of a data file and a model's code."""

    training: TrainingSettings
    examples: Examples
    model: Any
    loss: Any = None


class Client:
    """Answers the publisher's messages for the owner whose file is at `path`."""

    def __init__(
        self, path: Path, handed: LocalData | None = None, data: Path | None = None, keys: Path | None = None
    ) -> None:
        self.folder = path.parent
        self.file = own = files.read_owner(path, data, keys, needs_data=not handed)
        if own.privacy and min(own.privacy.clip, own.training.learning_rate) < _SMALLEST_STEP:
            raise InputError(
                f"{path} has a clip or a learning_rate below {_SMALLEST_STEP:g}, where rounding can undo clipping. "
                "Ask the publisher for larger ones."
            )
        self._offer, self._acceptance = None, None
        if is_from_an_offer(self.folder):
            self._offer, self._acceptance = required_acceptance(self.folder, own)
        card_path = self.folder / files.CARD
        card = read_format(card_path, ModelCard, read_text(card_path), CARD_FORMAT)
        self.account, self.use = open_account(own)
        self._member = CohortMember(own, self.account, self.use) if own.secure else None
        self._card = card
        self._rule, private = own.rule, own.privacy is not None
        rows = OwnerRows(handed.examples, [], []) if handed else self._own_rows(card.encoder)
        store = TensorExamples.of(rows.examples, card.encoder, own.training.device)

        model = card.builtin or (handed.model if handed else import_object(own.training.model or "", self.folder))
        module = build_model(model, card.encoder, own.training.seed).to(own.training.device)
        card.check_frozen(module, "the publisher's")
        loss = handed.loss if handed else own.training.loss and import_object(own.training.loss, self.folder)
        # Whatever the model kept of real rows would leave without noise.
        probe = store.blank(8) if private else store.take(slice(8))
        self._learner = learner_for(
            module, probe.features, probe.labels, card.encoder.outputs, private=private, loss=loss or None
        )
        usable = self._usable_rows(store, rows) if private and not handed else np.arange(len(store.labels))
        self._examples, self._store = rows.examples.take(usable), store.take(usable)
        self._scoring = np.zeros(len(usable), dtype=bool)
        if own.secure and own.secure.private_statistics:
            self._scoring = scoring_rows(self._examples, own.name)
        self.statement: Statement | None = None

    def _own_rows(self, encoder: Encoder) -> OwnerRows:
        """Under privacy, whatever the file's rows are like can only lead to a warning here."""
        own = self.file
        if not own.privacy or (not own.rows and self.account.began_in_format_1(self.use.contract)):
            examples = load_owner_file(own.data, own.label_column, encoder, own.file_keys)
            if len(examples) < own.samples:
                raise InputError(f"{own.data} has {len(examples):,} rows, but {own.samples:,} are promised. Add rows.")
            if own.privacy and len(examples) > own.samples:
                log.warning("This run goes on with its old choice of rows, which its ε does not cover. State rows.")
            return OwnerRows(examples.take(shuffled_rows(len(examples), own.samples)), [], [])
        found = read_owner_file(own.data, own.label_column, encoder, own.decimal, own.file_keys)
        declared = own.rows or own.samples
        if len(found.examples) != declared:
            log.warning(
                "%s has %d usable rows, and is taken to have %d. So about %d are used, in place of %d. %s",
                *(own.data, len(found.examples), declared, len(found.examples) * min(1, own.samples / declared)),
                own.samples,
                "The publisher is not told." if own.rows else f"State rows in {files.OWNER}.",
            )
        chosen = chosen_rows(found.examples, own.name, own.samples, declared)
        return OwnerRows(found.examples.take(chosen), [found.places[row] for row in chosen], found.faults)

    def _usable_rows(self, store: TensorExamples, rows: OwnerRows) -> Ints:
        """Those on which the model does not fail. The owner is told of all bad rows."""
        every, start = np.arange(len(store.labels)), self._learner.initial()
        failed = dict(failing_rows(every, lambda some: self._learner.outputs(start, store.take(some).features)))
        faults = rows.faults + [
            f"{rows.places[row] if rows.places else 'A row'} makes the model fail: {error}"
            for row, error in failed.items()
        ]
        if faults:
            log.warning("%d rows are left out. The publisher is not told.\n%s", len(faults), "\n".join(faults[:10]))
        return np.delete(every, list(failed))

    @property
    def rounds(self) -> int:
        """Those that its account holds for this contract."""
        return self.account.rounds(self.use.contract)

    @property
    def epsilon(self) -> float | None:
        """What this contract has spent so far."""
        return contract_epsilon(self.account.entries(), self.use) if self._rule.noise else None

    def reply(self, message: Message) -> Message:
        """`answer`, as a Flower message."""
        return Message(self.answer(message.content if message.has_content() else RecordDict()), reply_to=message)

    def answer(self, content: RecordDict) -> RecordDict:
        """An update, a refusal with its reason, or a failure with none."""
        answer = self._answer(content)
        if self._acceptance and note(content, ACCEPTANCE) is not None:
            answer.update(pack_note(ACCEPTANCE, self._acceptance.model_dump_json()))
        return answer

    def _answer(self, content: RecordDict) -> RecordDict:
        try:
            if (text := note(content, "statement")) is not None:
                return self._keep(text, model_file_in(content))
            return self._train(Request.unpack(content, self._learner.size), SumTerms.unpack(content))
        except LimitError as limit:
            log.warning("Refused a request, as it would pass %s.", limit)
            return pack_note("limit", "")
        except (UnfitError, ValidationError) as error:
            log.warning("Refused a request, as %s.", error)
            return pack_note("refusal", str(error))
        except Exception:
            log.exception("Training failed.")  # the error may quote the data, so it stays here
            return pack_note("failure", "")

    def _keep(self, text: str, model: bytes | None) -> RecordDict:
        if self._offer:
            self.statement = keep_result(self._offer, Signed.model_validate_json(text), model)
            return RecordDict()
        self.statement = statement = Statement.model_validate_json(text)
        # Named by its content, it never replaces an earlier one.
        name = f"statement-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
        write_whole(self.folder / name, statement.model_dump_json(indent=2).encode())
        return RecordDict()

    def _train(self, request: Request, shared: SumTerms | None) -> RecordDict:
        own = self.file
        terms = terms_of(own.name, own.samples, self._rule)
        for key, value in terms.items():
            if request.terms.get(key) != value:
                raise UnfitError(f"the request has {key} = {request.terms.get(key)!r:.40}, and its own file {value!r}")
        if shared:
            if not self._member:
                raise UnfitError("its own file lists no peers to share noise with")
            encoder = self._scaled_encoder(shared)
            return self._member.answer(request, shared, lambda: self._part_of_sum(request, shared.query, encoder))
        arrays = {"model": request.model} | ({} if request.correction is None else {"correction": request.correction})
        identity = f"{request.number} {hashlib.sha256(safetensors.torch.save(arrays)).hexdigest()}"
        sent = self.account.release(self.use, identity, lambda: self._update(request))
        return pack_update(
            own.name, request.number, own.samples, torch.frombuffer(bytearray(sent), dtype=torch.float32)
        )

    def _update(self, request: Request) -> bytes:
        own, device = self.file, self.file.training.device
        source = (
            SystemRandomSource() if self._rule.noise else RandomSource(own.training.seed, request.number, request.place)
        )
        correction = None if request.correction is None else request.correction[None].to(device)
        rows = [np.flatnonzero(~self._scoring)]
        update = local_updates(
            self._learner, request.model.to(device), self._store, rows, [source], self._rule, correction, [own.samples]
        )
        return update.cpu().numpy().tobytes()

    def _scaled_encoder(self, shared: SumTerms) -> Encoder:
        """The card's encoder with the request's scaling. Any is safe, as each row is scaled alone and clipped."""
        own = self._card.encoder
        if not shared.scaling:
            return own
        scaled = Encoder(**dict(own) | {key: shared.scaling.get(key) for key in SCALING_KEYS})
        sizes = [(len(e.centre or ()), len(e.scale), len(e.class_shares)) for e in (own, scaled)]
        if sizes[0] != sizes[1] or min(*scaled.scale, *scaled.class_shares, scaled.label_scale) <= 0:
            raise UnfitError("its scaling does not fit the model")
        return scaled

    def _part_of_sum(self, request: Request, query: Query, encoder: Encoder) -> Tensor:
        own, rule, source = self.file, self._rule, SystemRandomSource()
        assert rule.noise
        store, model = self._store, request.model.to(own.training.device)
        if encoder is not self._card.encoder:
            store = TensorExamples.of(self._examples, encoder, own.training.device)
        if query == "update":
            rows = [np.flatnonzero(~self._scoring)]
            (update,) = clipped_updates(self._learner, model, store, rows, [source], rule, [own.samples])
            return update.double().cpu() / rule.deviation(own.samples)
        store = store.take(np.flatnonzero(self._scoring)) if query == "score" else store
        return answer_query(query, store, encoder, (self._learner, model, self._card.metric), rule.noise, source)
