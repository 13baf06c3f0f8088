"""An owner's side of a secure sum. Its own file sets its share of the noise, and no request can lower that."""

import math
from collections.abc import Callable

import numpy as np
from flwr.app import RecordDict
from torch import Tensor

from fedpact.errors import InputError
from fedpact.federation.masks import WORDS, add_masks, grid_scale, to_words
from fedpact.federation.randomness import SystemRandomSource
from fedpact.flower.messages import Request, UnfitError
from fedpact.flower.sums import SumTerms, pack_masked
from fedpact.identity.keys import MaskKey
from fedpact.owner.account import Account, Use
from fedpact.owner.files import OwnerFile
from fedpact.privacy.sharing import noise_share


class CohortMember:
    """Checks a request against the owner's file, and noises and masks the answer."""

    def __init__(self, own: OwnerFile, account: Account, use: Use) -> None:
        assert own.secure
        self._name, self._sharing, self._account, self._use = own.name, own.secure, account, use
        self._key = MaskKey(own.keys)
        self._peers = {peer.name: peer.key for peer in own.secure.peers}
        if self._peers.get(own.name) != self._key.public:
            raise InputError(
                f"The key that the publisher lists for {own.name} is not the one in {own.keys}. Give --keys the right "
                "folder. If it is the right one, do not join: someone else has your place."
            )

    def answer(self, request: Request, terms: SumTerms, part: Callable[[], Tensor]) -> RecordDict:
        """`part` gives the owner's part of the sum, scaled so that noise of variance 1 covers it."""
        self._check(terms)
        keys = [self._peers[name] for name in terms.cohort]
        context = terms.context(request, self._sharing.federation, keys)

        def claim() -> None:
            # Two messages under one mask would show their difference, which has only this owner's shares of noise.
            if not self._key.claim(context):
                raise UnfitError("it has answered that request before")

        def message() -> bytes:
            values = part()[None]
            deviation = math.sqrt(noise_share(len(keys), terms.colluders))
            SystemRandomSource.add_noise([SystemRandomSource()], values, values.new_tensor([deviation]))
            words = to_words(values[0].numpy(), grid_scale(len(keys), terms.colluders), terms.bits)
            add_masks(
                words, self._key.private, [bytes.fromhex(key) for key in keys if key != self._key.public], context
            )
            return words.tobytes()

        sent = self._account.release(self._use, context.hex(), message, claim)
        return pack_masked(self._name, request.number, terms.attempt, np.frombuffer(sent, WORDS[terms.bits]))

    def _check(self, terms: SumTerms) -> None:
        if strangers := [name for name in terms.cohort if name not in self._peers]:
            raise UnfitError(f"the cohort has {strangers[0]!r:.40}, who is not among its peers")
        if len(set(terms.cohort)) < len(terms.cohort) or self._name not in terms.cohort:
            raise UnfitError("the cohort names an owner twice, or leaves this one out")
        if terms.colluders < self._sharing.colluders and len(terms.cohort) > 1:
            raise UnfitError(
                f"the request has colluders = {terms.colluders}, and its own file {self._sharing.colluders}"
            )
        if (terms.query != "update" or terms.scaling) and not self._sharing.private_statistics:
            raise UnfitError("its own file does not allow private_statistics")
