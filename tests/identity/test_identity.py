"""A party's keys, their one fingerprint, and the keys that release 0.2 stored."""

import json
import re
import shutil

import pytest
from cohorts import accepted
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from helpers import HOSTILE, ROOT, cli, digit_owners
from sales import NAMES, Lenders

import fedpact
from fedpact import InputError
from fedpact.identity import Identity
from fedpact.identity.keys import Fingerprint, read_public
from fedpact.identity.signatures import read_signed
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import SignedBid

STORED = ROOT / "tests/stored/format-2/open-sale"


def test_keys_are_made_once_and_only_their_owner_can_read_them(tmp_path):
    first = fedpact.keys(" North ", tmp_path)
    assert fedpact.keys("North", tmp_path) == first
    assert {path.name: path.stat().st_mode & 0o077 for path in tmp_path.glob("*.key")} == dict.fromkeys(
        ["signing.key", "node.key", "mask.key"], 0
    )
    assert read_public(first.public).fingerprint == first.fingerprint
    with pytest.raises(InputError, match="holds the keys of North"):
        fedpact.keys("South", tmp_path)


def test_a_signature_is_plain_ed25519_over_the_body(tmp_path):
    signed = Identity.create(tmp_path, "A").sign(Fingerprint(name="é", fingerprint=""))
    key = load_pem_private_key((tmp_path / "signing.key").read_bytes(), None).public_key()
    key.verify(bytes.fromhex(signed.signature), '{"name":"é","fingerprint":""}'.encode())


@pytest.mark.parametrize("file", ["signing.key", "node.key", "mask.key"])
def test_the_fingerprint_covers_each_key_and_a_lost_one_is_not_made_anew(tmp_path, file):
    before = fedpact.keys("A", tmp_path / "one").fingerprint
    fedpact.keys("A", tmp_path / "other")
    (tmp_path / "other" / file).replace(tmp_path / "one" / file)
    assert fedpact.keys("A", tmp_path / "one").fingerprint != before
    with pytest.raises(InputError, match=f"{file} is missing or damaged"):
        fedpact.keys("A", tmp_path / "other")


def test_a_mask_is_claimed_once(tmp_path):
    Identity.create(tmp_path, "A")
    assert [Identity(tmp_path).claim_mask(context) for context in (b"1", b"2", b"1")] == [True, True, False]


def test_a_mask_key_that_gives_everyone_one_secret_is_refused(tmp_path):
    public = fedpact.keys("A", tmp_path).public
    public.write_text(json.dumps(json.loads(public.read_text()) | {"mask": "00" * 32}))
    with pytest.raises(InputError, match="damaged"):
        read_public(public)


def test_stored_keys_sign_as_they_did_and_gain_the_key_that_they_lacked(tmp_path):
    folder = shutil.copytree(STORED / "north", tmp_path / "north")
    signed, bid = OwnerFolder.at(folder).bid()
    assert Identity(folder / "keys").sign(bid) == signed
    (folder / "keys/signing.key").unlink()  # as `keys` left it
    made = read_public(fedpact.keys("North", folder / "keys").public)
    assert (made.node, made.mask, made.signing in (None, signed.key)) == (bid.keys.node, bid.keys.mask, False)


def test_a_stored_offer_has_the_fingerprint_that_its_page_shows():
    assert OwnerFolder.at(STORED / "north").publisher_fingerprint in (STORED / "north/offer.html").read_text()
    for peer in fedpact.peers(STORED / "north").peers:
        assert peer.fingerprint in (STORED / "north/contract.html").read_text()


@pytest.mark.slow
def test_the_publisher_holds_no_owners_key_and_peers_can_be_checked(tmp_path):
    paths = accepted(tmp_path, digit_owners(HOSTILE))
    assert sorted(path.name for path in (tmp_path / "fed").rglob("*.key")) == ["publisher.key", "signing.key"]
    made = [fedpact.keys(name, path.with_name("keys")) for name, path in paths.items()]
    listed = fedpact.peers(paths[HOSTILE[0]]).peers
    assert [(peer.name, peer.fingerprint) for peer in listed] == [(keys.name, keys.fingerprint) for keys in made]
    assert made[1].fingerprint in cli("peers", paths[HOSTILE[0]]).stdout


@pytest.mark.slow
def test_lasting_keys_show_one_fingerprint_at_every_step(tmp_path):
    owners = [{"name": name, "rows": 200, "agreed_tier": "open"} for name in NAMES]
    sale = Lenders(tmp_path, **{"market.solver": "agreed", "market.owners": owners, "privacy.aggregation": "secure"})
    home, other = tmp_path / "home", tmp_path / "other"
    fingerprint = fedpact.keys("North", home).fingerprint
    fedpact.keys("North", other)
    assert sale.bid("North", keys=home).fingerprint == fingerprint
    for wrong in (other, None):
        with pytest.raises(InputError, match="not those with which you bid"):
            sale.bid("North", keys=wrong)

    # A bid that has another owner's key would let one party hold two places in a cohort.
    south = sale.bid("South").file
    copied = read_signed(south, SignedBid)[1].model_dump()
    copied["keys"]["mask"] = Identity(home).public.mask
    Identity(sale.of("South") / "keys").sign(SignedBid(**copied)).write(sale.offer.bids / south.name)
    with pytest.raises(InputError, match="South is doubled: it has a key of North"):
        sale.deploy()

    sale.award({"North": {"keys": home}, "South": {}, "East": {}})
    for wrong in (other, None):
        with pytest.raises(InputError, match="not those with which you bid"):
            sale.join("North", keys=wrong, accept=True)
    sale.train(keys={"North": home})
    assert not (sale.of("North") / "keys").exists()
    contract = (sale.of("South") / "contract.html").read_text()
    assert fingerprint in contract and sale.offer.fingerprint in contract
    assert re.search(f"^North: {fingerprint}$", fedpact.verify(tmp_path / "fed").notes[0], re.MULTILINE)
    assert fedpact.verify(sale.of("North")).ok
