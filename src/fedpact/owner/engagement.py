"""All that decides what leaves an owner in one run. Its pages are written from this, and its client answers by it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fedpact.contract import LocalTraining, OwnerContract, TrainingSettings
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.identity.keys import Peer, Peers, PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.models.metadata import ModelMetadata
from fedpact.owner.account import Account, Use
from fedpact.owner.choices import Choices
from fedpact.owner.dealing import Dealing
from fedpact.owner.peers import ConfirmedPeers
from fedpact.privacy.sharing import noise_share_with

_ROUNDING = 1e-7  # the account adds the same releases up in another order


@dataclass(frozen=True)
class Engagement:
    """The signed terms with the owner's own choices. Only a simulated owner has no `dealing` and no `award`."""

    home: Home
    folder: Path
    """In the home. It has the publisher's certificate."""
    federation: str
    """The offer's hash. No mask of another run is the same."""
    training: TrainingSettings
    contract: OwnerContract
    metadata: ModelMetadata
    address: str
    peers: tuple[PublicKeys, ...]
    account: Account
    dealing: Dealing | None = None
    award: Signed | None = None

    @property
    def name(self) -> str:
        """The owner's, in this offer."""
        return self.contract.name

    @property
    def samples(self) -> int:
        """The public number of rows that it trains on."""
        return self.contract.samples

    @property
    def choices(self) -> Choices:
        """The owner's own."""
        return self.dealing.choices if self.dealing else Choices()

    @property
    def data(self) -> Path | None:
        """The owner's file."""
        return self.choices.data

    @property
    def rule(self) -> LocalTraining:
        """How the owner trains."""
        return self.training.local(self.contract.noise)

    @cached_property
    def epsilon(self) -> float | None:
        """The most that the contract spends, its appraisal included. None if it has no noise."""
        if (noise := self.contract.noise) is None:
            return None
        return min(noise.epsilon(self.training.planned_releases), self.choices.max_epsilon or math.inf)

    @cached_property
    def use(self) -> Use:
        """Its releases, which stop at `epsilon`."""
        noise = self.contract.noise and replace(self.contract.noise, appraisal_sigma=None)
        if self.dealing:
            use = self.dealing.training_with(noise)
        else:
            planned, column = self.training.planned_releases, self.training.person_column
            use = Use("simulation", f"training as {self.name}", noise, person_column=column, planned=planned)
        if self.training.is_exact:
            return replace(use, planned={1.0: self.training.most_releases}, exact=self.training.exact_limits)
        limit = math.inf if self.epsilon is None else self.epsilon * (1 + _ROUNDING)
        return replace(use, max_epsilon=min(limit, self.choices.max_epsilon or math.inf))

    @property
    def spent(self) -> float | None:
        """What the contract has spent so far. None if it has no noise."""
        return self.account.spent_on(self.use) if self.contract.noise else None

    @property
    def colluders(self) -> int:
        """How many peers may help the publisher. The owner may allow for more than the offer does."""
        assert self.training.secure
        return max(self.training.secure.colluders, self.choices.colluders or 0)

    @property
    def confirmed_peers(self) -> list[str]:
        """The other owners whose listed keys the home has confirmed."""
        return [peer.name for peer in self.peers if peer.name != self.name and peer in ConfirmedPeers(self.home)]

    def listed_peers(self) -> Peers:
        """With the share of its noise that the owner adds among them."""
        if not self.training.secure:
            raise InputError("This contract has no peers: you add all of your own noise.")
        confirmed, count = {self.name, *self.confirmed_peers}, len(self.peers)
        rest, is_exact = (count, self.colluders, self.training.owners_per_person), self.training.is_exact
        return Peers(
            colluders=self.colluders,
            peers=[Peer(name=p.name, fingerprint=p.fingerprint, confirmed=p.name in confirmed) for p in self.peers],
            noise_share=0 if is_exact else noise_share_with(len(confirmed) - 1, *rest),
            least_noise_share=0 if is_exact else noise_share_with(count - 1, *rest),
        )
