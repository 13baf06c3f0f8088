"""The messages of a secure sum."""

import hashlib
import json
from typing import Any, Literal

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import NDArray
from pydantic import Field

from fedpact.federation.aggregators.base import Query
from fedpact.federation.masks import WORDS
from fedpact.flower.messages import MALFORMED, Request, UnfitError, read_array
from fedpact.records import Record

_SHARED_TERMS = ("unit", "clip", "sample_rate", "learning_rate")


class SumTerms(Record):
    """What a request for a secure sum adds to a `Request`. Every member of the cohort must be told the same."""

    attempt: int = Field(ge=0)
    query: Query
    cohort: tuple[str, ...]
    colluders: int = Field(ge=1, le=2**31)
    bits: Literal[32, 64]
    scaling: dict[str, Any] | None = None
    """The inputs' centre and scale, where private sums settle them."""

    def pack(self, request: Request, nonce: str) -> RecordDict:
        """`request` with these terms."""
        content = request.pack(nonce)
        content["sum"] = ConfigRecord({"terms": self.model_dump_json()})
        return content

    @classmethod
    def unpack(cls, content: RecordDict) -> "SumTerms | None":
        """None if `content` is a plain request."""
        try:
            record: Any = content.config_records.get("sum")
            return None if record is None else cls.model_validate_json(record["terms"])
        except MALFORMED:
            raise UnfitError("it was malformed") from None

    def context(self, request: Request, federation: str, keys: list[str]) -> bytes:
        """A hash of all that members share. `keys` are the cohort's public ones, as this owner knows them."""
        shared = [request.terms.get(key) for key in _SHARED_TERMS]
        facts = json.dumps([federation, request.number, self.model_dump(), keys, shared], sort_keys=True)
        model = hashlib.sha256(request.model.cpu().numpy().astype("<f4").tobytes()).digest()
        return hashlib.sha256(model + facts.encode()).digest()


def pack_masked(name: str, number: int, attempt: int, words: NDArray[Any]) -> RecordDict:
    """An owner's answer."""
    facts = ConfigRecord({"name": name, "round": number, "attempt": attempt})
    return RecordDict({"facts": facts, "arrays": ArrayRecord({"masked": Array(words)})})


def unpack_masked(content: RecordDict, request: Request, terms: SumTerms, size: int) -> NDArray[np.unsignedinteger]:
    """The words in `content`, if it answers that request."""
    try:
        facts = content.config_records["facts"]
        if facts["name"] != request.terms["name"]:
            raise UnfitError("its node claimed another name")
        if (facts["round"], facts["attempt"]) != (request.number, terms.attempt):
            raise UnfitError("its message was for another attempt")
        return read_array(content, "masked", size, WORDS[terms.bits])
    except MALFORMED:
        raise UnfitError("its reply was malformed") from None
