"""Keys under a passphrase, and new keys in place of old ones."""

import pytest
from helpers import cli_json

import fedpact
from fedpact import InputError
from fedpact.home import Home
from fedpact.identity import Identity, passphrases
from fedpact.identity.keys import Peer
from fedpact.identity.signatures import SignatureError
from fedpact.identity.succession import Succession, followed
from fedpact.offers.statements import publisher_in
from fedpact.owner.account import Account, Use
from fedpact.owner.peers import ConfirmedPeers

RECORD = Peer(name="A", fingerprint="")


def own():
    return Identity.of(Home.current())


def as_a_new_process():
    passphrases._known.clear()


def written(path, text):
    path.write_text(f"{text}\n", encoding="utf-8")
    return path


@pytest.mark.slow
def test_a_passphrase_is_added_changed_and_removed_and_the_keys_stay(tmp_path, monkeypatch):
    signed, pems, fingerprint = own().sign(RECORD), own().pems(), own().fingerprint
    first, second = written(tmp_path / "1", "crème brûlée for two"), written(tmp_path / "2", "another long one")
    assert cli_json("keys", "--passphrase-file", first)["has_passphrase"]
    stored = b"".join(path.read_bytes() for path in Home.current().path.rglob("*") if path.is_file())
    assert b"PRIVATE KEY" not in stored and not any(pem.split("\n")[1].encode() in stored for pem in pems.values())
    assert (own().folder / "keys.json").stat().st_mode & 0o077 == 0
    as_a_new_process()
    assert fedpact.keys().fingerprint == fingerprint
    with pytest.raises(InputError, match="no terminal"):
        own().sign(RECORD)
    monkeypatch.setenv("FEDPACT_PASSPHRASE_FILE", str(second))
    with pytest.raises(InputError, match="passphrase is wrong"):
        fedpact.keys(remove_passphrase=True)
    monkeypatch.setenv("FEDPACT_PASSPHRASE_FILE", str(first))
    fedpact.keys(passphrase_file=second)
    as_a_new_process()
    with pytest.raises(InputError, match="passphrase is wrong"):
        own().unlock()
    monkeypatch.delenv("FEDPACT_PASSPHRASE_FILE")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(second.rename(tmp_path / "fedpact-passphrase").parent))
    assert not fedpact.keys(remove_passphrase=True).has_passphrase
    monkeypatch.delenv("CREDENTIALS_DIRECTORY")
    from_private_keys = Identity(tmp_path, own().pems())
    assert (own().sign(RECORD), own().fingerprint, from_private_keys.fingerprint) == (signed, fingerprint, fingerprint)


def test_a_terminal_is_asked_twice_for_a_new_passphrase_and_once_to_open(monkeypatch):
    typed = ["one long passphrase", "a slip of the hand", "short", "short", *["one long passphrase"] * 3]
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("getpass.getpass", lambda _: typed.pop(0))
    for words in ("differ", "at least 12"):
        with pytest.raises(InputError, match=words):
            fedpact.keys(set_passphrase=True)
    fedpact.keys(set_passphrase=True)
    as_a_new_process()
    assert own().sign(RECORD) == own().sign(RECORD)
    assert fedpact.keys(replace=True).has_passphrase and typed == []


def test_old_keys_sign_the_new_and_close_old_jobs_but_peers_confirm_anew(tmp_path):
    first, offer, peers = own().public_as("North"), own().sign(RECORD), ConfirmedPeers(Home(tmp_path))
    peers.confirm(first, first.fingerprint)
    mask = own().pems()["mask.key"]
    fedpact.keys(replace=True)
    second = own().public_as("North")
    shown = fedpact.keys(replace=True)
    now = own().public_as("North")
    assert all(getattr(first, key) != getattr(now, key) for key in ("signing", "node", "mask"))
    assert [followed(keys, own().successions) for keys in (first, second, now)] == [now] * 3
    assert shown.fingerprint == now.fingerprint and now not in peers and mask not in own().pems().values()
    assert own().sign(RECORD).key == now.signing and publisher_in(Home.current(), offer).sign(RECORD) == offer

    stranger, word = Identity.of(Home(tmp_path)), own().successions[0]
    claim = stranger.sign(word.opened(Succession).model_copy(update={"keys": stranger.public}))
    assert followed(first, [claim]) == first
    with pytest.raises(SignatureError):
        followed(first, [claim.model_copy(update={"key": first.signing})])
    with pytest.raises(InputError, match="not made from"):
        publisher_in(Home.current(), claim)


def test_a_running_contract_holds_up_replacing_but_not_revoking():
    first = own().public
    Account(Home.current()).reserve(Use("one", "", None, planned={1.0: 1}))
    with pytest.raises(InputError, match="have not ended"):
        fedpact.keys(replace=True)
    assert fedpact.keys(revoke=True).fingerprint != first.fingerprint
    assert followed(first, own().successions) is None
    assert followed(own().public, own().successions) == own().public
