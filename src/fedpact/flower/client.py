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

from fedpact.basics import read_format, write_whole
from fedpact.data.dataset import Examples
from fedpact.data.own import load_owner_file
from fedpact.data.partition import chosen_rows
from fedpact.errors import InputError
from fedpact.flower import files
from fedpact.flower.account import Account
from fedpact.flower.messages import Request, UnfitError, note, pack_note, pack_update, terms_of
from fedpact.importing import import_object
from fedpact.models import predictor
from fedpact.models.building import build_model
from fedpact.models.vetting import learner_for
from fedpact.settlement.statements import Statement
from fedpact.tables import read_text
from fedpact.training.local import TensorExamples, local_updates
from fedpact.training.randomness import RandomSource, SystemRandomSource

log = logging.getLogger("fedpact")


@dataclass(frozen=True)
class LocalData:
    """What `--engine flower` hands to an owner's process, in place of a data file and a model's code."""

    examples: Examples
    model: Any


class Client:
    """Answers the publisher's messages for the owner whose file is at `path`."""

    def __init__(self, path: Path, handed: LocalData | None = None) -> None:
        self.folder, self.file = path.parent, files.read_file(path, files.OwnerFile)
        own, card_path = self.file, path.parent / files.CARD
        card = read_format(card_path, predictor.ModelCard, read_text(card_path), predictor.FORMAT)
        examples = handed.examples if handed else load_owner_file(own.data, own.label_column, card.encoder)
        if len(examples) < own.samples:
            raise InputError(f"{own.data} has {len(examples):,} rows, but {path} promises {own.samples:,}. Add rows.")
        model = card.builtin or (handed.model if handed else import_object(own.training.model or "", self.folder))
        module = build_model(model, card.encoder, own.training.seed).to(own.training.device)
        self._store = TensorExamples.of(
            examples.take(chosen_rows(len(examples), own.samples)), card.encoder, own.training.device
        )
        probe, self._rule, private = self._store.take(slice(8)), own.rule, own.privacy is not None
        if private:  # whatever the model kept of real rows would leave without noise
            probe = TensorExamples(torch.zeros_like(probe.features), torch.zeros_like(probe.labels))
        self._learner = learner_for(module, probe.features, probe.labels, card.encoder.outputs, private=private)
        self.account = Account(own.account, self._rule.noise)
        self.statement: Statement | None = None

    @property
    def epsilon(self) -> float | None:
        """What its account has spent so far."""
        return self._rule.noise.epsilon(self.account.rounds) if self._rule.noise else None

    def reply(self, message: Message) -> Message:
        """`answer`, as a Flower message."""
        return Message(self.answer(message.content if message.has_content() else RecordDict()), reply_to=message)

    def answer(self, content: RecordDict) -> RecordDict:
        """An update, a refusal with its reason, or a failure with none."""
        try:
            if (text := note(content, "statement")) is not None:
                return self._keep(text)
            return self._train(Request.unpack(content, self._learner.size))
        except (UnfitError, ValidationError) as error:
            log.warning("Refused a request, as %s.", error)
            return pack_note("refusal", str(error))
        except Exception:
            log.exception("Training failed.")  # the error may quote the data, so it stays here
            return pack_note("failure", "")

    def _keep(self, text: str) -> RecordDict:
        self.statement = statement = Statement.model_validate_json(text)
        # Named by its content, it never replaces an earlier one.
        name = f"statement-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
        write_whole(self.folder / name, statement.model_dump_json(indent=2).encode())
        return RecordDict()

    def _train(self, request: Request) -> RecordDict:
        own, noise = self.file, self._rule.noise
        terms = terms_of(own.name, own.samples, self._rule)
        for key, value in terms.items():
            if request.terms.get(key) != value:
                raise UnfitError(f"the request has {key} = {request.terms.get(key)!r:.40}, and its own file {value!r}")
        most = own.privacy.max_epsilon if own.privacy else np.inf
        arrays = {"model": request.model} | ({} if request.correction is None else {"correction": request.correction})
        identity = f"{request.number} {hashlib.sha256(safetensors.torch.save(arrays)).hexdigest()}"
        sent = self.account.release(
            identity, lambda rounds: not noise or noise.epsilon(rounds) <= most, lambda: self._update(request)
        )
        if sent is None:
            log.warning("Refused round %d, as it would pass max_epsilon = %g.", request.number, most)
            return pack_note("limit", "")
        return pack_update(
            own.name, request.number, own.samples, torch.frombuffer(bytearray(sent), dtype=torch.float32)
        )

    def _update(self, request: Request) -> bytes:
        own, device = self.file, self.file.training.device
        source = (
            SystemRandomSource() if self._rule.noise else RandomSource(own.training.seed, request.number, request.place)
        )
        correction = None if request.correction is None else request.correction[None].to(device)
        rows = [np.arange(own.samples)]
        update = local_updates(
            self._learner, request.model.to(device), self._store, rows, [source], self._rule, correction
        )
        return update.cpu().numpy().tobytes()
