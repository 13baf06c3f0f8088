"""Hold an award against the offer and the bid, and record the owner's consent. Nothing trains without that."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import Signed
from fedpact.models.metadata import FORMAT, ModelMetadata
from fedpact.offers import folders
from fedpact.offers.awards import award_problems, hashed_file
from fedpact.offers.folders import CERTIFICATE, METADATA, hand_out
from fedpact.offers.records import Acceptance, AwardNotice
from fedpact.offers.sizes import metadata_problems
from fedpact.offers.soundness import NO_PROTECTION
from fedpact.owner.dealing import Dealing
from fedpact.owner.engagement import Engagement
from fedpact.owner.files import split_address


def take_award(dealing: Dealing) -> None:
    """Copy a new award into the home with the files that it names, if it is sound."""
    kept, found = dealing.kept, dealing.received.award()
    if found is None or found == kept.award():
        return
    signed, award = found
    if award.bid is None and kept.bid() is None and award.contract is None:
        dealing.keep()  # an owner who sent nothing is told so too
    _refuse_unless_sound(dealing, award)
    kept.acceptance(signed)  # it raises if another contract was accepted
    files = {
        name: hashed_file(dealing.received.path, award, name) for name in (METADATA, CERTIFICATE) if award.contract
    }
    if files and not _is_certificate(files[CERTIFICATE]):
        raise _refusal(f"{CERTIFICATE} is no certificate.")
    (kept.path / folders.AWARD).unlink(missing_ok=True)  # so no crash leaves it beside another's files
    for name, content in files.items():
        write_whole(kept.path / name, content)
    signed.write(kept.path / folders.AWARD)


def kept_award(dealing: Dealing) -> tuple[Signed, AwardNotice]:
    """The award in the home."""
    if (found := dealing.kept.award()) is None:
        where = dealing.received.path
        raise InputError(f"{where} holds no {folders.AWARD}. Bid, and copy in what the publisher then sends.")
    return found


def engagement_in(dealing: Dealing) -> Engagement:
    """The contract that the home has taken in, whether it is accepted or not."""
    (signed, award), kept, terms = kept_award(dealing), dealing.kept, dealing.terms
    if award.contract is None or award.address is None:
        raise InputError(f"You have no contract. {award.why_out or ''}".strip())
    metadata = read_format(
        dealing.received.path / METADATA, ModelMetadata, hashed_file(kept.path, award, METADATA), FORMAT
    )
    refuse_unfit_metadata(dealing, METADATA, metadata)
    if metadata.is_ensemble != terms.is_boosting:
        raise _refusal(f"{METADATA} is for another kind of model than the offer's algorithm trains.")
    if metadata.builtin is None and not (terms.training.study or (terms.code and terms.code.model)):
        raise _refusal(f"{METADATA} is for a model of the publisher's own, and the offer has no code for one.")
    return Engagement(
        home=dealing.home,
        folder=kept.path,
        federation=kept.signed_terms.sha256,
        training=terms.training.model_copy(update={"person_column": dealing.person_column}),
        contract=award.contract,
        metadata=metadata,
        address=award.address,
        peers=award.peers,
        account=dealing.account,
        dealing=dealing,
        award=signed,
    )


def refuse_unfit_metadata(dealing: Dealing, file: str, metadata: ModelMetadata) -> None:
    """Raise unless the `metadata` from that `file` is whole, and is for the data that the offer named."""
    if problems := list(metadata_problems(metadata, dealing.terms.dictionary.encoder, file)):
        raise InputError(" ".join([*problems, "It is not used. Take this up with the publisher."]))


def awarded_at(path: Path, home: Home, **choices: object) -> Engagement:
    """The contract of the owner whose folder is at `path`."""
    dealing = Dealing.at(path, home, **choices)
    if not dealing.kept.award():
        take_award(dealing)
    return engagement_in(dealing)


def lacks_protection(own: Engagement) -> bool:
    """Whether the contract has no noise, or so little that it hides nothing."""
    return own.epsilon is None or own.epsilon > NO_PROTECTION


def refuse_unless_acceptable(own: Engagement, *, no_noise: bool) -> None:
    """A yes to the contract is not enough, if it protects nothing or asks for confirmed peers."""
    if own.training.is_exact and not no_noise:
        raise InputError(
            "This contract is for exact sums, which add no noise. A publisher who cheats can single out one person, "
            "and your account will show “unbounded” for good. Nothing was sent. If you accept that, also give "
            "`no_noise=True`."
        )
    if lacks_protection(own) and not no_noise:
        fault = "adds no noise" if own.epsilon is None else f"has ε = {own.epsilon:,.4g}, which is as good as no noise"
        raise InputError(
            f"This contract {fault}, so the publisher may work out your rows from what you send. Nothing was sent. "
            "If you accept that, also give `no_noise=True`."
        )
    _refuse_unfit_cohort(own)


def accept(own: Engagement) -> None:
    """Reserve the contract's ε and sign the consent, which covers the pinned code and weights."""
    assert own.dealing
    assert own.award
    dealing, kept = own.dealing, own.dealing.kept
    if (bid := kept.bid()) and bid[1].keys.fingerprint != Identity.of(own.home).fingerprint:
        raise InputError("You bid with keys that have since been replaced. Ask for a new offer.")
    dealing.terms.pins.accept(own.home, dealing.received.path)
    dealing.keep()
    own.account.reserve(own.use)
    if (signed := kept.acceptance(own.award)) is None:
        signed = Identity.of(own.home).sign(Acceptance(award=own.award, time=datetime.now(UTC).replace(microsecond=0)))
        signed.write(kept.path / folders.ACCEPTANCE)
    with suppress(InputError):  # the copy is only for an auditor
        hand_out(dealing.received.path / folders.ACCEPTANCE, signed.as_file)


def required_acceptance(own: Engagement) -> Signed:
    """The owner's consent to this very contract, from its home."""
    assert own.dealing
    assert own.award
    if (signed := own.dealing.kept.acceptance(own.award)) is None:
        where = own.dealing.received.path
        raise InputError(f"The contract in {where} is not accepted. Read and accept it with `join()`.")
    _refuse_unfit_cohort(own)
    return signed


def _refuse_unfit_cohort(own: Engagement) -> None:
    if own.training.is_exact and len(own.peers) < own.colluders + 2:
        raise InputError(
            f"Exact sums hide you from {own.colluders:,} colluders only among {own.colluders + 2:,} owners, and this "
            f"contract has {len(own.peers):,}. Nothing was sent. Stay out, or lower `colluders=`."
        )
    if (own.training.secure and own.training.secure.confirmed_peers) and (
        missing := [peer.name for peer in own.listed_peers().peers if not peer.confirmed]
    ):
        raise InputError(
            f"This contract asks that you confirm every peer first, and you have not confirmed {', '.join(missing)}. "
            "Nothing was sent. Have each read out its fingerprint, or on a node its code, and give that to `peers()`."
        )


def _refuse_unless_sound(dealing: Dealing, award: AwardNotice) -> None:
    if (bid := dealing.kept.bid()) is None and (award.bid or award.contract):
        raise InputError(
            f"{dealing.home.path} has made no bid for this offer. Set FEDPACT_HOME to the home from which you bid."
        )
    problems = list(award_problems(dealing.kept, award))
    if award.contract and bid:
        problems += _venue_problems(dealing, award)
    if problems:
        raise _refusal(*problems)


def _venue_problems(dealing: Dealing, award: AwardNotice) -> Iterator[str]:
    try:
        split_address(award.address or "")
    except InputError:
        yield "The award has no address, or a wrong one."
    peers = award.peers
    if not (secure := dealing.terms.training.secure):
        yield from ["The award lists peers, though the offer has no secure aggregation."] * bool(peers)
        return
    if secure.exact_tier and len(peers) < secure.fewest_owners:
        yield f"The offer's exact sums need {secure.fewest_owners:,} owners, and the award lists {len(peers):,}."
    if Identity.of(dealing.home).public_as(award.name) not in peers:
        yield "The list of peers does not have your keys under your name. Someone else has your place."
    if min(len({peer.name for peer in peers}), len({peer.mask for peer in peers})) < len(peers):
        yield "The list of peers has a name or a key twice."


def _is_certificate(content: bytes) -> bool:
    try:
        x509.load_pem_x509_certificate(content)
    except ValueError:
        return False
    return True


def _refusal(*problems: str) -> InputError:
    return InputError(" ".join([*problems, "Do not train. Take this up with the publisher."]))
