"""An owner's side of a secure sum. Its own file sets its share of the noise, and no request can lower that."""

import numpy as np
from flwr.app import RecordDict

from fedpact.arrays import Floats
from fedpact.errors import InputError
from fedpact.federation.masks import WORDS, add_masks, grid_scale, to_words
from fedpact.federation.statistic import UnfitError
from fedpact.flower.messages import Request, SumTerms, pack_reply
from fedpact.identity import Identity
from fedpact.owner.files import OwnerFile
from fedpact.owner.respondent import Respondent
from fedpact.privacy.sharing import noise_share


class CohortMember:
    """Checks a request against the owner's file, and masks the answer."""

    def __init__(self, file: OwnerFile) -> None:
        assert file.secure
        self._name, self._sharing, self._identity = file.name, file.secure, Identity(file.keys)
        self._peers = {peer.name: peer.key for peer in file.secure.peers}
        if self._peers.get(file.name) != self._identity.public.mask:
            raise InputError(
                f"The key that the publisher lists for {file.name} is not the one in {file.keys}. Give `keys=` the "
                "right folder. If it is the right one, do not join: someone else has your place."
            )

    def answer(self, request: Request, terms: SumTerms, respondent: Respondent) -> RecordDict:
        """This owner's message for the sum that `terms` describe."""
        self._check(terms)
        keys, identity = [self._peers[name] for name in terms.cohort], self._identity
        context = request.context(self._sharing.federation, keys)

        def claim() -> None:
            # Two messages under one mask would show their difference, which has only this owner's shares of noise.
            if not identity.claim_mask(context):
                raise UnfitError("it has answered that request before")

        def mask(noised: Floats) -> bytes:
            words = to_words(noised, grid_scale(len(keys), terms.colluders), terms.bits)
            others = [bytes.fromhex(key) for key in keys if key != identity.public.mask]
            add_masks(words, identity.mask_key, others, context)
            return words.tobytes()

        sent = respondent.in_a_sum(request.query, context.hex(), noise_share(len(keys), terms.colluders), mask, claim)
        return pack_reply(request, np.frombuffer(sent, WORDS[terms.bits]))

    def _check(self, terms: SumTerms) -> None:
        if strangers := [name for name in terms.cohort if name not in self._peers]:
            raise UnfitError(f"the cohort has {strangers[0]!r:.40}, who is not among its peers")
        if len(set(terms.cohort)) < len(terms.cohort) or self._name not in terms.cohort:
            raise UnfitError("the cohort names an owner twice, or leaves this one out")
        if terms.colluders < self._sharing.colluders and len(terms.cohort) > 1:
            raise UnfitError(
                f"the request has colluders = {terms.colluders}, and its own file {self._sharing.colluders}"
            )
