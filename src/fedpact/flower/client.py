"""An owner on Flower. Its contract and its own choices decide what leaves, and a request only what is asked."""

from dataclasses import dataclass
from typing import Any

from flwr.app import Message, RecordDict
from pydantic import ValidationError

from fedpact.data.dataset import Examples
from fedpact.errors import FedpactError
from fedpact.events import warn
from fedpact.federation.statistic import UnfitError
from fedpact.flower.consents import ACCEPTANCE
from fedpact.flower.faults import failure
from fedpact.flower.messages import Request, model_file_in, note, pack_note, pack_reply, terms_of
from fedpact.flower.sharing import CohortMember
from fedpact.full_disks import FullDiskError, naming_a_full_disk
from fedpact.identity import Identity
from fedpact.identity.signatures import SignatureError, Signed, sha256
from fedpact.ledger.statements import Statement
from fedpact.owner.acceptance import required_acceptance
from fedpact.owner.account import LimitError
from fedpact.owner.engagement import Engagement
from fedpact.owner.preparation import prepared, respondent_of
from fedpact.owner.results import keep_result


@dataclass(frozen=True)
class LocalData:
    """What the engine "flower" hands to an owner's process, in place of a signed contract, a data file and code."""

    examples: Examples
    model: Any
    loss: Any = None


class Client:
    """Answers the publisher's messages for an owner who has accepted its contract."""

    def __init__(self, engagement: Engagement, handed: LocalData | None = None) -> None:
        self.engagement, self.account, self.use = engagement, engagement.account, engagement.use
        self._acceptance = None if handed else required_acceptance(engagement)
        self._member = _member(engagement) if engagement.training.secure else None
        self.respondent = (
            respondent_of(engagement, handed.examples, handed.model, handed.loss) if handed else prepared(engagement)
        )
        self.statement: Statement | None = None

    @property
    def rounds(self) -> int:
        """The releases that its account holds for this contract."""
        return self.account.rounds(self.use.contract)

    @property
    def epsilon(self) -> float | None:
        """What this contract has spent so far."""
        return self.engagement.spent

    def reply(self, message: Message) -> Message:
        """`answer`, as a Flower message."""
        return Message(self.answer(message.content if message.has_content() else RecordDict()), reply_to=message)

    def answer(self, content: RecordDict) -> RecordDict:
        """A release, a refusal with its reason, or a failure with none. It raises only on a full disk."""
        answer = self._answer(content)
        if self._acceptance and note(content, ACCEPTANCE) is not None:
            answer.update(pack_note(ACCEPTANCE, self._acceptance.model_dump_json()))
        return answer

    def _answer(self, content: RecordDict) -> RecordDict:
        try:
            with naming_a_full_disk(self.engagement.home.path):
                if (text := note(content, "statement")) is not None:
                    return self._keep(text, model_file_in(content))
                if set(content) == {ACCEPTANCE}:  # nothing is asked
                    return RecordDict()
                return self._release(Request.unpack(content))
        except FullDiskError:
            raise
        except LimitError as limit:
            warn(f"Refused a request, as it would pass {limit}.")
            if self.engagement.training.is_exact:  # the note of a limit speaks of an ε
                return pack_note("refusal", "it may give no more exact sums")
            return pack_note("limit", "")
        except (UnfitError, ValidationError) as error:
            warn(f"Refused a request, as {error}.")
            return pack_note("refusal", str(error))
        except FedpactError as error:  # such as a damaged account
            warn(str(error))
            return pack_note("failure", "")
        except Exception as error:
            return failure("Training failed", error)

    def _keep(self, text: str, model: bytes | None) -> RecordDict:
        if dealing := self.engagement.dealing:
            try:
                self.statement = keep_result(dealing, Signed.model_validate_json(text), model)
            except SignatureError as error:
                raise UnfitError(f"its statement {error}") from None
        else:
            self.statement = Statement.model_validate_json(text)
        return RecordDict()

    def _release(self, request: Request) -> RecordDict:
        own = self.engagement
        for key, value in terms_of(own.name, own.samples, own.rule).items():
            if request.terms.get(key) != value:
                raise UnfitError(f"the request has {key} = {request.terms.get(key)!r:.40}, and its contract {value!r}")
        if request.sum is None:
            return pack_reply(
                request, self.respondent.alone(request.query, request.number, request.attempt, request.place)
            )
        if not self._member:
            raise UnfitError("its contract lists no peers to share noise with")
        return self._member.answer(request, request.sum, self.respondent)


def _member(own: Engagement) -> CohortMember:
    keys, identity = {peer.name: peer.mask for peer in own.peers}, Identity.of(own.home)
    confirmed, federation = own.confirmed_peers, own.federation
    if own.training.is_exact:  # other ranges or categories for the rest could leave only this owner's rows in a sum
        federation += sha256(own.metadata.model_dump_json())
    return CohortMember(own.name, identity, federation, keys, confirmed, own.colluders, own.training.owners_per_person)
