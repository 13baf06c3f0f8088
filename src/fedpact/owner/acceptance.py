"""Hold an award against the offer and the bid, and record the owner's consent. Nothing trains without that."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fedpact.data.encoder import Encoder
from fedpact.errors import InputError
from fedpact.formats.reading import read_format
from fedpact.identity.signatures import Signed
from fedpact.offers import folders
from fedpact.offers.awards import award_problems
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Acceptance, AwardNotice
from fedpact.owner.files import CARD, OwnerFile, file_hashes
from fedpact.records import Record
from fedpact.tables import read_text


class _CardsEncoder(Record):
    encoder: Encoder


def _setting_problems(folder: OwnerFolder, award: AwardNotice, settings: OwnerFile) -> Iterator[str]:
    """`owner.toml` decides what leaves the machine, so it must say what the contract does. It may be stricter."""
    contract, terms = award.contract, folder.terms
    assert contract
    noise = contract.noise and replace(contract.noise, appraisal_sigma=None)
    secure, shared = terms.training.secure, settings.secure
    limit = contract.noise.epsilon(terms.training.planned_releases) * 1.0001 if contract.noise else 0
    holds = {
        "name, samples or contract": (settings.name, settings.samples, settings.contract)
        == (contract.name, contract.samples, folder.contract_id),
        "rows": settings.rows == (contract.rows if noise else None),
        "[privacy] or [training]": settings.rule == terms.training.local(noise),
        "max_epsilon": settings.privacy is None or settings.privacy.max_epsilon <= limit,
        "model or loss": (settings.training.model, settings.training.loss) == (terms.own_model, terms.own_loss),
        "label_column": settings.label_column == terms.dictionary.label_column,
        "account": settings.account.resolve() == (folder.path / folders.ACCOUNT).resolve(),
        "[secure]": shared is None
        if secure is None
        else shared is not None
        and shared.colluders >= secure.colluders
        and shared.private_statistics <= secure.private_statistics,
    }
    yield from (f"owner.toml differs from the contract in {key}." for key, true in holds.items() if not true)
    card = read_format(folder.path / CARD, _CardsEncoder, read_text(folder.path / CARD), sys.maxsize)
    if not card.encoder.reads_like(terms.dictionary.encoder):
        yield f"{CARD} takes other columns or classes than the offer named."
    found = file_hashes(folder.path, settings)
    yield from (f"{name} is not as the publisher signed it." for name in found if found[name] != award.files.get(name))


def sound_award(folder: OwnerFolder, settings: OwnerFile | None) -> tuple[Signed, AwardNotice]:
    """The folder's award, unless anything is wrong with it or with the owner's `settings`."""
    if (found := folder.award()) is None:
        raise InputError(f"{folder.path} holds no {folders.AWARD}. Bid, and copy in what the publisher then sends.")
    problems = list(award_problems(folder, found[1]))
    problems += _setting_problems(folder, found[1], settings) if settings and found[1].contract else ()
    if problems:
        raise InputError(" ".join([*problems, "Do not train. Take this up with the publisher."]))
    return found


def accept(folder: OwnerFolder, award: Signed, keys: Path) -> None:
    """Sign the consent with the `keys` in that folder. The publisher gets it with the owner's first answer."""
    owner = folder.bidder(keys)
    if folder.acceptance(award) is None:
        consent = Acceptance(award=award, time=datetime.now(UTC).replace(microsecond=0))
        owner.sign(consent).write(folder.path / folders.ACCEPTANCE)


def required_acceptance(path: Path, settings: OwnerFile) -> tuple[OwnerFolder, Signed]:
    """The offer in the folder at `path`, and the owner's consent to a sound award. Nothing trains without both."""
    folder = OwnerFolder.at(path)
    if (signed := folder.acceptance(sound_award(folder, settings)[0])) is None:
        raise InputError(f"The contract in {path} is not accepted. Read and accept it with `join()`.")
    folder.bidder(settings.keys)
    return folder, signed
