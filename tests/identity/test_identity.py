"""A party's keys, their one fingerprint, and the keys that release 0.2 stored."""

import json
import os
import re
import shutil
import tomllib

import pytest
from cohorts import accepted, at_home, home_of
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from helpers import HOSTILE, ROOT, cli, digit_owners
from sales import NAMES, Lenders

import fedpact
from fedpact import InputError
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.keys import Peer, read_public
from fedpact.identity.signatures import read_signed
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import SignedBid

STORED = ROOT / "tests/stored/format-2/open-sale"


def test_keys_are_made_once_whatever_the_name_and_only_their_owner_can_read_them(tmp_path):
    first = fedpact.keys(" North ", tmp_path)
    assert fedpact.keys("North", tmp_path) == first
    assert fedpact.keys().fingerprint == fedpact.keys("South").fingerprint == first.fingerprint
    assert {path.name: path.stat().st_mode & 0o077 for path in first.home.rglob("*.key")} == dict.fromkeys(
        ["signing.key", "node.key", "mask.key"], 0
    )
    assert read_public(first.public).fingerprint == first.fingerprint and os.listdir(tmp_path) == ["public.json"]  # noqa: PTH208
    with at_home(tmp_path), pytest.raises(InputError, match="other keys than your home"):
        fedpact.keys("North", tmp_path)


def test_a_signature_is_plain_ed25519_over_the_body(tmp_path):
    signed = Identity.of(Home(tmp_path)).sign(Peer(name="é", fingerprint=""))
    key = load_pem_private_key((tmp_path / "identity/signing.key").read_bytes(), None).public_key()
    key.verify(bytes.fromhex(signed.signature), '{"name":"é","fingerprint":"","confirmed":false}'.encode())


@pytest.mark.parametrize("file", ["signing.key", "node.key", "mask.key"])
def test_the_fingerprint_covers_each_key_and_a_lost_one_is_not_made_anew(tmp_path, file):
    one, other = Home(tmp_path / "one"), Home(tmp_path / "other")
    before = Identity.of(one).fingerprint
    (Identity.of(other).folder / file).replace(Identity.of(one).folder / file)
    assert Identity.of(one).fingerprint != before
    with pytest.raises(InputError, match=f"{file} is missing or damaged"):
        _ = Identity.of(other).fingerprint


def test_a_mask_is_claimed_once(tmp_path):
    asked = [(b"1", b"a message"), (b"2", b"another"), (b"1", b"another"), (b"1", b"a message")]
    claims = [Identity.of(Home(tmp_path)).claim_mask(*claim) for claim in asked]
    assert claims == [True, True, False, True]


def test_a_mask_key_that_gives_everyone_one_secret_is_refused(tmp_path):
    public = fedpact.keys("A", tmp_path).public
    public.write_text(json.dumps(json.loads(public.read_text()) | {"mask": "00" * 32}))
    with pytest.raises(InputError, match="damaged"):
        read_public(public)


def test_stored_keys_sign_as_they_did_but_nothing_new(tmp_path):
    folder = shutil.copytree(STORED / "north", tmp_path / "north")
    signed, bid = OwnerFolder.at(folder).bid()
    assert Identity(folder / "keys").sign(bid) == signed
    with pytest.raises(InputError, match="Only a home's own keys"):
        fedpact.bid(folder, decline=True, keys=folder / "keys")


def test_a_stored_offer_has_the_fingerprint_that_its_page_shows():
    assert OwnerFolder.at(STORED / "north").publisher_fingerprint in (STORED / "north/offer.html").read_text()
    peers = fedpact.peers(STORED / "north").peers
    assert len(peers) == len(tomllib.loads((STORED / "north/owner.toml").read_text())["secure"]["peers"])
    for peer in peers:
        assert peer.fingerprint in (STORED / "north/contract.html").read_text()


@pytest.mark.slow
def test_no_folder_that_is_sent_holds_a_partys_key_and_peers_can_be_checked(tmp_path):
    paths, made = accepted(tmp_path, digit_owners(HOSTILE)), []
    assert [path.name for path in tmp_path.rglob("*.key") if " home" not in str(path)] == ["publisher.key"]  # for TLS
    for name, path in reversed(paths.items()):
        with at_home(path):
            made.insert(0, fedpact.keys(name))
    with at_home(path):
        listed = fedpact.peers(path).peers
        assert [(peer.name, peer.fingerprint) for peer in listed] == [(keys.name, keys.fingerprint) for keys in made]
        assert made[1].fingerprint in cli("peers", path).stdout


@pytest.mark.slow
def test_lasting_keys_show_one_fingerprint_at_every_step(tmp_path):
    owners = [{"name": name, "rows": 200, "agreed_tier": "open"} for name in NAMES]
    sale = Lenders(tmp_path, **{"market.solver": "agreed", "market.owners": owners, "privacy.aggregation": "secure"})
    own, other = tmp_path / "own", tmp_path / "other"
    with sale.as_owner("North"):
        fingerprint = fedpact.keys("Any name", own).fingerprint
    with sale.as_publisher():
        assert fedpact.keys("North", other).fingerprint == sale.offer.fingerprint
    assert sale.bid("North", keys=own).fingerprint == fingerprint
    with pytest.raises(InputError, match="other keys than your home"):
        sale.bid("North", keys=other)

    # A bid that has another owner's key would let one party hold two places in a cohort.
    south = sale.bid("South").file
    copied = read_signed(south, SignedBid)[1].model_dump()
    copied["keys"]["mask"] = read_public(own / "public.json").mask
    Identity.of(home_of(south)).sign(SignedBid(**copied)).write(sale.offer.bids / south.name)
    with pytest.raises(InputError, match="South is doubled: it has a key of North"):
        sale.deploy()

    sale.award(dict.fromkeys(NAMES, {}))  # noqa: RUF024
    with pytest.raises(InputError, match="other keys than your home"):
        sale.join("North", keys=other, accept=True)
    with pytest.raises(InputError, match="FEDPACT_HOME"):
        fedpact.join(sale.of("North"), accept=True)
    sale.train()
    contract = (sale.of("South") / "contract.html").read_text()
    assert fingerprint in contract and sale.offer.fingerprint in contract
    assert re.search(f"^North: {fingerprint}$", fedpact.verify(tmp_path / "fed").notes[0], re.MULTILINE)
    assert fedpact.verify(sale.of("North")).ok
