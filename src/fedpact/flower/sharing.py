"""An owner's side of a secure sum. The peers that it has confirmed set its share of the noise, and no request can."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from flwr.app import RecordDict

from fedpact.arrays import Floats
from fedpact.errors import InputError
from fedpact.federation.masks import WORDS, add_masks, exact_grid, to_words
from fedpact.federation.statistic import UnfitError
from fedpact.flower.messages import Request, SumTerms, pack_reply
from fedpact.identity import Identity
from fedpact.owner.respondent import Respondent
from fedpact.privacy.sharing import noise_share_with

_REPEATED = "it has answered that request before"


@dataclass(frozen=True)
class CohortMember:
    """Checks a request against the owner's contract, and masks the answer."""

    name: str
    identity: Identity
    federation: str
    peers: Mapping[str, str]
    """The mask key of every owner in the contract, this one too."""
    confirmed: Collection[str]
    """Those of `peers` whose keys the owner has compared with them."""
    colluders: int
    owners_per_person: int = 1

    def __post_init__(self) -> None:
        if self.peers.get(self.name) != self.identity.public.mask:
            raise InputError(
                f"The key that the publisher lists for {self.name} is not the one in this home. Use the home that "
                "you bid from. If this is that home, do not join: someone else has your place."
            )
        if len(set(self.peers.values())) < len(self.peers):
            raise InputError("The publisher lists one key for two owners. Do not join, and tell the publisher.")

    def answer(self, request: Request, terms: SumTerms, respondent: Respondent) -> RecordDict:
        """This owner's message for the sum that `terms` describe."""
        self._check(terms)
        if respondent.is_exact:
            self._check_exact(terms, respondent.samples)
        elif terms.grid is not None:
            raise UnfitError("it was for an exact sum, and its contract has noise")
        keys, identity = [self.peers[name] for name in terms.cohort], self.identity
        context = request.context(self.federation, keys)
        confirmed = sum(name in self.confirmed for name in terms.cohort if name != self.name)

        def check() -> None:
            if identity.has_used_mask(context):
                raise UnfitError(_REPEATED)

        def mask(values: Floats) -> bytes:
            words = to_words(values, terms.scale, terms.bits)
            others = [bytes.fromhex(key) for key in keys if key != identity.public.mask]
            add_masks(words, identity.mask_key, others, context)
            return words.tobytes()

        share = noise_share_with(confirmed, len(keys), terms.colluders, self.owners_per_person)
        sent = respondent.in_a_sum(request.query, context.hex(), share, mask, check)
        # Two messages under one mask would show their difference, which has only this owner's shares of noise. The
        # claim comes last, so that a kill before it costs no round.
        if not identity.claim_mask(context, sent):
            raise UnfitError(_REPEATED)
        return pack_reply(request, np.frombuffer(sent, WORDS[terms.bits]), confirmed)

    def _check(self, terms: SumTerms) -> None:
        if strangers := [name for name in terms.cohort if name not in self.peers]:
            raise UnfitError(f"the cohort has {strangers[0]!r:.40}, who is not among its peers")
        if len(set(terms.cohort)) < len(terms.cohort) or self.name not in terms.cohort:
            raise UnfitError("the cohort names an owner twice, or leaves this one out")
        if terms.colluders < self.colluders and len(terms.cohort) > 1:
            raise UnfitError(f"the request has colluders = {terms.colluders}, and its contract {self.colluders}")

    def _check_exact(self, terms: SumTerms, samples: int) -> None:
        """With no noise, the masks of the whole cohort are all that hides this owner's sums."""
        if len(terms.cohort) < len(self.peers):
            raise UnfitError("the cohort was not whole, and exact sums are over all owners or none")
        if len(self.peers) < self.colluders + 2 or set(self.peers) - {self.name, *self.confirmed}:
            raise UnfitError("it has too few peers for exact sums, or has not confirmed them all")
        if terms.bits != 64 or terms.grid is None or terms.grid > exact_grid(samples):
            raise UnfitError("it had no grid that its exact sums fit")
