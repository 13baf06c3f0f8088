"""What passes between the publisher and an owner."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import DTypeLike, NDArray
from pydantic import Field

from fedpact.contract import LocalTraining
from fedpact.federation.masks import grid_scale
from fedpact.federation.statistic import Query, UnfitError
from fedpact.identity.signatures import Signed
from fedpact.records import Record, omitted_if

PROTOCOL = 2
REFUSED = "it refused, as "
_MALFORMED = (LookupError, TypeError, ValueError, EOFError, MemoryError, OverflowError, RecursionError)
_HEADER = 256  # bytes that NumPy's format may add to an array
_QUERY_TYPES = tuple(map(np.dtype, ("<f4", "<f8", "<i8")))
_SHARED_TERMS = ("unit", "clip", "sample_rate", "learning_rate", "owners_per_person")


def terms_of(name: str, samples: int, rule: LocalTraining) -> dict[str, Any]:
    """What both sides must agree on before anything is released."""
    steps = asdict(rule)
    noise = steps.pop("noise") or {"sigma": 0}
    noise.pop("appraisal_sigma", None)  # it is past, and no part of training
    return {"name": name, "samples": samples} | noise | steps


class SumTerms(Record):
    """What makes a request one for a secure sum. Every member of the cohort must be told the same."""

    cohort: tuple[str, ...]
    colluders: int = Field(ge=1, le=2**31)
    bits: Literal[32, 64]
    grid: Annotated[int, Field(ge=0, le=62)] | None = omitted_if(None)
    """That of an exact sum."""

    @property
    def scale(self) -> float:
        """The grid's steps in one unit."""
        return grid_scale(len(self.cohort), self.colluders) if self.grid is None else 2.0**self.grid


@dataclass(frozen=True)
class Request:
    """One query to one owner, in round `number`."""

    number: int
    attempt: int
    """Its place among the round's attempts."""
    terms: dict[str, Any]
    query: Query
    place: int
    """The owner's place in the contract. It seeds the batches of an owner who adds no noise."""
    sum: SumTerms | None = None

    def pack(self, nonce: str) -> RecordDict:
        """The `nonce` keeps other nodes from guessing the message's ID, with which they could answer it."""
        facts: dict[str, Any] = {"protocol": PROTOCOL, "round": self.number, "attempt": self.attempt}
        facts |= {"statistic": self.query.statistic, "terms": json.dumps(self.terms), "place": self.place}
        facts |= {"nonce": nonce, "sum": self.sum.model_dump_json() if self.sum else ""}
        arrays = {name: Array(np.asarray(array)) for name, array in self.query.arrays.items()}
        return RecordDict({"facts": ConfigRecord(facts), "query": ArrayRecord(arrays)})

    @classmethod
    def unpack(cls, content: RecordDict) -> "Request":
        """The request in `content`, whatever a publisher has put there."""
        try:
            facts: Any = content.config_records["facts"]
            if facts.get("protocol") != PROTOCOL:
                raise UnfitError("it is from another release of fedpact, and both sides need the same")
            arrays = {name: array.numpy().copy() for name, array in content.array_records["query"].items()}
            for name, array in arrays.items():
                if array.dtype not in _QUERY_TYPES or not np.isfinite(array).all():
                    raise UnfitError(f"its {name!r:.40} was not finite, or had the wrong type")
            number, attempt, place = (abs(int(facts[key])) for key in ("round", "attempt", "place"))
            shared = SumTerms.model_validate_json(facts["sum"]) if facts["sum"] else None
            query = Query(str(facts["statistic"]), arrays)
            return cls(number, attempt, dict(json.loads(facts["terms"])), query, place, shared)
        except _MALFORMED:
            raise UnfitError("it was malformed") from None

    def context(self, federation: str, keys: list[str]) -> bytes:
        """A hash of all that the members of a sum share. `keys` are their public ones, as this owner knows them."""
        assert self.sum
        shared = [self.terms.get(key) for key in _SHARED_TERMS]
        facts = [federation, self.number, self.attempt, self.sum.model_dump(), keys, shared, self.query.sha256()]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).digest()


def pack_reply(request: Request, values: NDArray[Any], confirmed: int = 0) -> RecordDict:
    """An owner's answer: noised numbers, or masked words and how many of the cohort it has `confirmed`."""
    facts = ConfigRecord({"name": request.terms["name"], "round": request.number, "attempt": request.attempt})
    facts["confirmed"] = confirmed
    return RecordDict({"facts": facts, "arrays": ArrayRecord({"values": Array(values)})})


def unpack_reply(content: RecordDict, request: Request, size: int, dtype: DTypeLike) -> NDArray[Any]:
    """The values in `content`, if they answer `request` and have just that size and type."""
    try:
        facts, array = content.config_records["facts"], content.array_records["arrays"]["values"]
        if facts["name"] != request.terms["name"]:
            raise UnfitError("its node claimed another name")
        if (facts["round"], facts["attempt"]) != (request.number, request.attempt):
            raise UnfitError("its update was for another round or attempt")
        if facts["confirmed"] not in range(len(request.sum.cohort) if request.sum else 1):
            raise UnfitError("it claimed to have confirmed more peers than its cohort has")
        if len(array.data) > np.dtype(dtype).itemsize * size + _HEADER:
            raise UnfitError("its update was oversized")
        values = array.numpy()
    except _MALFORMED:
        raise UnfitError("its reply was malformed") from None
    if values.shape != (size,) or values.dtype != dtype:
        raise UnfitError("its update had the wrong shape or type")
    if not np.isfinite(values).all():
        raise UnfitError("its update was not finite")
    return values.copy()


def confirmed_in(reply: RecordDict) -> int:
    """How many of its cohort the sender of a `reply` has confirmed. `unpack_reply` checks it."""
    facts: Any = reply.config_records["facts"]
    return int(facts["confirmed"])


def pack_result(statement: Signed, model: bytes | None) -> RecordDict:
    """A signed statement, with the model's file. That goes as an array, which Flower can send in pieces."""
    content = pack_note("statement", statement.model_dump_json())
    if model is not None:
        content["arrays"] = ArrayRecord({"file": Array(np.frombuffer(model, np.uint8))})
    return content


def model_file_in(content: RecordDict) -> bytes | None:
    """What `pack_result` put there."""
    arrays = content.array_records.get("arrays")
    return arrays["file"].numpy().tobytes() if arrays and "file" in arrays else None


def pack_note(kind: str, text: str) -> RecordDict:
    """A "statement", a "refusal", a "limit" that was reached, or a "failure"."""
    return RecordDict({kind: ConfigRecord({"text": text})})


def note(content: RecordDict, kind: str) -> str | None:
    """The text of a note of this `kind`, if `content` is one."""
    record = content.config_records.get(kind)
    return None if record is None else str(record.get("text", ""))
