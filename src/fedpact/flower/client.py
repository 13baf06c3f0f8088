"""An owner on Flower. Its contract and its own file decide what leaves, and a request only what is asked."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flwr.app import Message, RecordDict
from pydantic import ValidationError

from fedpact.contract import TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.events import warn
from fedpact.federation.statistic import UnfitError
from fedpact.flower.consents import ACCEPTANCE
from fedpact.flower.messages import Request, model_file_in, note, pack_note, pack_reply, terms_of
from fedpact.flower.sharing import CohortMember
from fedpact.identity.signatures import Signed
from fedpact.ledger.statements import Statement
from fedpact.offers.statements import keep_result
from fedpact.owner import files
from fedpact.owner.acceptance import required_acceptance
from fedpact.owner.account import LimitError, contract_epsilon
from fedpact.owner.budget import open_account
from fedpact.owner.preparation import prepared_from_files, respondent_of

log = logging.getLogger("fedpact")


@dataclass(frozen=True)
class LocalData:
    """What the engine "flower" hands to an owner's process, in place of a signed contract, a data file and code."""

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
        self.file = file = files.read_owner(path, data, keys, needs_data=not handed)
        self._offer, self._acceptance = None, None
        if handed:
            self.settings = handed.training
        else:
            self._offer, self._acceptance = required_acceptance(self.folder, file)
            self.settings = self._offer.terms.training
        self.account, self.use = open_account(file)
        self._member = CohortMember(file) if file.secure else None
        self.respondent = (
            respondent_of(self.folder, file, self.settings, handed.examples, handed.model, handed.loss)
            if handed
            else prepared_from_files(self.folder, file, self.settings)
        )
        self.statement: Statement | None = None

    @property
    def rounds(self) -> int:
        """The releases that its account holds for this contract."""
        return self.account.rounds(self.use.contract)

    @property
    def epsilon(self) -> float | None:
        """What this contract has spent so far."""
        return contract_epsilon(self.account.entries(), self.use) if self.use.noise else None

    def reply(self, message: Message) -> Message:
        """`answer`, as a Flower message."""
        return Message(self.answer(message.content if message.has_content() else RecordDict()), reply_to=message)

    def answer(self, content: RecordDict) -> RecordDict:
        """A release, a refusal with its reason, or a failure with none."""
        answer = self._answer(content)
        if self._acceptance and note(content, ACCEPTANCE) is not None:
            answer.update(pack_note(ACCEPTANCE, self._acceptance.model_dump_json()))
        return answer

    def _answer(self, content: RecordDict) -> RecordDict:
        try:
            if (text := note(content, "statement")) is not None:
                return self._keep(text, model_file_in(content))
            return self._release(Request.unpack(content))
        except LimitError as limit:
            warn(f"Refused a request, as it would pass {limit}.")
            return pack_note("limit", "")
        except (UnfitError, ValidationError) as error:
            warn(f"Refused a request, as {error}.")
            return pack_note("refusal", str(error))
        except Exception:
            log.exception("Training failed.")  # the error may quote the data, so it stays here
            return pack_note("failure", "")

    def _keep(self, text: str, model: bytes | None) -> RecordDict:
        if self._offer:
            self.statement = keep_result(self._offer, Signed.model_validate_json(text), model)
        else:
            self.statement = Statement.model_validate_json(text)
        return RecordDict()

    def _release(self, request: Request) -> RecordDict:
        for key, value in terms_of(self.file.name, self.file.samples, self.file.rule).items():
            if request.terms.get(key) != value:
                raise UnfitError(f"the request has {key} = {request.terms.get(key)!r:.40}, and its own file {value!r}")
        if request.sum is None:
            return pack_reply(
                request, self.respondent.alone(request.query, request.number, request.attempt, request.place)
            )
        if not self._member:
            raise UnfitError("its own file lists no peers to share noise with")
        return self._member.answer(request, request.sum, self.respondent)
