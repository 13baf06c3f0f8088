"""An owner believes only its home, and what the publisher has signed."""

import errno
import shutil
from dataclasses import replace
from functools import partial

import pytest
from cohorts import accepted, at_home, client_of, home_of
from helpers import ROOT, cli, digit_owners
from messages import ask_alone
from sales import NAMES, Lenders, join_offline

import fedpact
from fedpact import InputError
from fedpact.flower.messages import note
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import read_signed, sha256
from fedpact.offers.folders import OfferFile, OwnerFolder, statement_name
from fedpact.offers.records import Acceptance, AwardNotice, SignedStatement

pytestmark = pytest.mark.slow

AGREED = [{"name": name, "rows": 200, "agreed_tier": "open", "agreed_pay": 70} for name in NAMES]
SECURE = {"market.solver": "agreed", "market.owners": AGREED, "privacy.aggregation": "secure"}
YES = dict.fromkeys(NAMES, {})  # noqa: RUF024


@pytest.fixture(scope="module")
def offered(tmp_path_factory):
    return Lenders(tmp_path_factory.mktemp("offered"))


@pytest.fixture(scope="module")
def awarded(tmp_path_factory):
    sale = Lenders(tmp_path_factory.mktemp("awarded"), **SECURE)
    sale.award(YES)
    return sale


@pytest.fixture
def north(awarded, tmp_path):
    """North's folder with its award, and its home."""
    folder = shutil.copytree(awarded.of("North"), tmp_path / "north")
    shutil.copytree(home_of(awarded.of("North")).path, home_of(folder).path)
    with at_home(folder):
        yield folder


def other_offer(sale, folder, change):
    """North's folder, with terms that the publisher has changed and signed anew."""
    sent = OwnerFolder.at(shutil.copytree(sale.of("North"), folder))
    terms = sale.sign(sent.terms.model_copy(update=change(sent.terms)))
    invitation = sale.sign(sent.invitation.model_copy(update={"offer": terms.sha256}))
    (folder / "offer.json").write_text(OfferFile(terms=terms, invitations=[invitation]).model_dump_json())
    return folder


def tiers(terms, **changes):
    return {"tiers": {name: replace(noise, **changes) for name, noise in terms.tiers.items()}}


def appraisal(terms, **changes):
    return {"appraisal": terms.appraisal.model_copy(update=changes)}


def other_award(sale, folder, change):
    award = read_signed(folder / "award.json", AwardNotice)[1]
    sale.sign(award.model_copy(update=change(award))).write(folder / "award.json")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda t: appraisal(t, sigma=0.01) | tiers(t, appraisal_sigma=0.01), "appraisal would spend ε = 5,4"),
        (lambda t: appraisal(t, sigma=1.0), "appraisal_sigma"),
        (lambda t: appraisal(t, delta=0.5) | tiers(t, delta=0.5), "δ = 0.5"),
        (lambda t: appraisal(t, delta=0.001) | tiers(t, delta=0.001), "δ = 0.001"),
        (lambda t: tiers(t, learning_rate=t.training.learning_rate / 100), "learning_rate"),
        (lambda t: tiers(t, unit="client"), "unit"),
        (lambda t: {"training": t.training.model_copy(update={"owners_per_person": 2})}, "owners_per_person"),
        (lambda t: {"training": t.training.model_copy(update={"batch_size": -1})}, "batch_size"),
        (lambda t: {"tiers": {}}, "none of its tiers"),
        (lambda t: {"keys": None}, "release 0.2"),
    ],
)
def test_an_offer_whose_epsilon_would_not_hold_is_refused_for_nothing(offered, tmp_path, change, said):
    folder = other_offer(offered, tmp_path / "north", change)
    for step in (fedpact.check, lambda *where, **file: fedpact.bid(*where, **file, unit_cost=1, anyway=True)):
        with pytest.raises(InputError, match=said):
            step(folder, data=folder / "rows.csv")
    assert not fedpact.account(folder / "rows.csv").spending and not list(folder.glob("bid-*"))


def test_planted_keys_accounts_bids_and_pages_change_nothing(offered, tmp_path):
    folder, stored = shutil.copytree(offered.of("North"), tmp_path / "north"), ROOT / "tests/stored/format-2"
    honest = (folder / "offer.html").read_text()
    with at_home(folder):  # the publisher bids in North's place
        planted = fedpact.bid(folder, data=folder / "rows.csv", unit_cost=0)
    shutil.copytree(home_of(folder).path / "identity", folder / "keys")
    for name in ("account.sqlite", "rows.csv.account.sqlite", "owner.toml"):
        shutil.copy(stored / name.removeprefix("rows.csv."), folder / name)
    (folder / "offer.html").write_text("ε = 0.001")
    counts, made = OwnerFolder.at(folder).bid()[1].counts, fedpact.bid(folder, data=folder / "rows.csv", unit_cost=1)
    assert (made.number, made.fingerprint) == (1, fedpact.keys().fingerprint) != (1, planted.fingerprint)
    assert OwnerFolder.at(folder).bid()[1].counts != counts
    account = fedpact.account(folder / "rows.csv")
    assert (account.limit, len(account.spending)) == (None, 1)
    assert (folder / "offer.html").read_text() == honest and "δ = 1e-05" in honest and "protects one row" in honest


def test_nothing_is_written_through_a_planted_link(north, tmp_path):
    (target := tmp_path / "precious").write_text("mine")
    for name in ("offer.html", "contract.html", "acceptance.json"):
        (north / name).unlink(missing_ok=True)
        (north / name).symlink_to(target)
    fedpact.check(north, data=north / "rows.csv")
    join_offline(north, accept=True)
    assert target.read_text() == "mine" and "Contract of North" in (north / "contract.html").read_text()


def test_two_owners_in_one_home_are_told_of_homes(offered, tmp_path):
    north, south = (shutil.copytree(offered.of(name), tmp_path / name) for name in NAMES[:2])
    fedpact.bid(north, decline=True)
    with pytest.raises(InputError, match=r"as North.*FEDPACT_HOME"):
        fedpact.bid(south, decline=True)


def test_a_full_disk_leaves_the_earlier_bid_in_both_places(offered, tmp_path, monkeypatch):
    folder = shutil.copytree(offered.of("North"), tmp_path / "north")
    fedpact.bid(folder, data=folder / "rows.csv", unit_cost=1)
    places = folder, Home.current().path / "offers"

    def files():
        return {path: path.read_bytes() for place in places for path in place.rglob("*") if path.is_file()}

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr("fedpact.offers.folders.write_whole", full)
        fedpact.bid(folder, decline=True)
    assert files() == before
    assert fedpact.bid(folder, decline=True).number == 2


def test_what_an_appraisal_was_spent_under_cannot_change(offered, tmp_path):
    folder = shutil.copytree(offered.of("North"), tmp_path / "north")
    fedpact.bid(folder, data=folder / "rows.csv", unit_cost=1)
    for choice in ({"account": "others"}, {"person_column": "income"}):
        with pytest.raises(InputError, match="cannot change"):
            fedpact.bid(folder, data=folder / "rows.csv", unit_cost=1, **choice)


def test_a_bid_takes_no_tier_that_its_own_limit_would_cut_short(offered, tmp_path):
    folder = shutil.copytree(offered.of("North"), tmp_path / "north")
    bid = partial(fedpact.bid, folder, data=folder / "rows.csv", unit_cost=1)
    for most in (0.4, 2.9):  # below the appraisal's ε, and below the strictest tier's
        with pytest.raises(InputError, match=f"for this offer is ε = {most}.*Stay out"):
            bid(max_epsilon=most)
    assert not fedpact.account().epsilon
    made = {most: bid(max_epsilon=most) for most in (3, 7.9, 8)}
    assert [sorted(one.tiers) for one in made.values()] == [["guarded"], ["guarded"], ["guarded", "open"]]
    assert "“open” has ε = 8" in " ".join(made[3].notes)
    assert fedpact.account().epsilon


def test_only_a_price_lists_contract_says_that_a_lower_limit_may_cost_all_pay(north, tmp_path_factory):
    sale = Lenders(tmp_path_factory.mktemp("auction"), **{"training.model": "linear"})
    sale.award()
    for folder, is_listed in ((north, False), (sale.of("North"), True)):
        join_offline(folder, accept=True, max_epsilon=1)
        page = (folder / "contract.html").read_text(encoding="utf-8")
        assert "That is your own limit" in page
        assert ("may earn nothing too" in page, "If you give only a part" in page) == (is_listed, is_listed)


def test_a_planted_acceptance_or_statement_is_no_consent(awarded, north):
    signed, award = OwnerFolder.at(north).award()
    awarded.sign(Acceptance(award=signed, time="2026-01-01T00:00:00Z")).write(north / "acceptance.json")
    stored = next((ROOT / "tests/stored/format-2/sale/owner").glob("statement-*"))
    shutil.copy(stored.with_name("model.safetensors"), north)
    told = read_signed(stored, SignedStatement)[1].model_copy(update={"offer": award.offer, "ledger": award.ledger})
    assert told.model == sha256((north / "model.safetensors").read_bytes())
    (told := awarded.sign(told)).write(north / statement_name(told))
    for step in (lambda: fedpact.join(north), lambda: client_of(north)):
        with pytest.raises(InputError, match="not accepted"):
            step()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda a: {"peers": (a.peers[1].model_copy(update={"name": "North"}), *a.peers[1:])}, "has your place"),
        (lambda a: {"peers": (*a.peers, a.peers[1].model_copy(update={"name": "West"}))}, "twice"),
        (lambda a: {"address": None}, "no address"),
        (lambda a: {"files": {}}, "not as the publisher signed"),
        (lambda a: {"contract": a.contract.model_copy(update={"name": "South"})}, "another owner's"),
        (lambda a: {"contract": a.contract.model_copy(update={"noise": None})}, "other noise"),
    ],
)
def test_an_award_is_held_to_the_offer_and_the_home(awarded, north, change, said):
    other_award(awarded, north, change)
    with pytest.raises(InputError, match=said):
        join_offline(north, accept=True, no_noise=True)


def test_metadata_for_other_columns_is_refused_even_if_it_is_signed(awarded, north):
    metadata = (north / "model.json").read_text().replace('"income"', '"salary"')
    (north / "model.json").write_text(metadata)
    with pytest.raises(InputError, match="not as the publisher signed"):
        join_offline(north, accept=True)
    other_award(awarded, north, lambda award: {"files": award.files | {"model.json": sha256(metadata)}})
    with pytest.raises(InputError, match="other columns"):
        join_offline(north, accept=True)


@pytest.mark.parametrize("name", ["model.json", "publisher.crt", "offer.html"])
def test_an_edited_file_fails_verify_and_does_not_reach_the_client(north, name):
    assert fedpact.verify(north).ok
    join_offline(north, accept=True)
    (north / name).write_text("{}")
    assert any(name in problem for problem in fedpact.verify(north).problems)
    assert client_of(north).engagement.metadata.encoder.columns


def test_a_peer_counts_once_its_own_fingerprint_is_typed_and_until_that_is_withdrawn(awarded, north):
    heard = {name: Identity.of(home_of(awarded.of(name))).fingerprint for name in NAMES}
    assert (fedpact.peers(north).noise_share, fedpact.peers(north).least_noise_share) == (1, 0.5)
    with pytest.raises(InputError, match="not the fingerprint"):
        fedpact.peers(north, confirm={"South": heard["East"]})
    shown = cli("peers", north, "--confirm", f"South={heard['South'].upper()}", "--confirm", f"East={heard['East']}")
    assert "You add 50%" in shown.stdout
    join_offline(north, accept=True)
    assert client_of(north).engagement.confirmed_peers == ["South", "East"]
    assert [peer.confirmed for peer in fedpact.peers(north, withdraw="East").peers] == [True, True, False]

    stranger = Identity.of(Home(north.with_name("stranger"))).public_as("South")
    other_award(awarded, north, lambda award: {"peers": (award.peers[0], stranger, award.peers[2])})
    assert [peer.confirmed for peer in fedpact.peers(north).peers] == [True, False, False]


def test_an_offer_may_make_confirming_a_condition(tmp_path):
    scenario = digit_owners("ABC", **{"privacy.confirmed_peers": True})
    path = accepted(tmp_path, scenario)["A"]
    client_of(path)
    with at_home(path):
        fedpact.peers(path, withdraw=["C"])
    for step in (lambda: client_of(path), lambda: join_offline(path, accept=True, anyway=True)):
        with pytest.raises(InputError, match="not confirmed C"):
            step()


def test_the_page_shows_the_limit_that_stops_the_client(tmp_path):
    path = accepted(tmp_path, digit_owners("A", **{"privacy.aggregation": "local"}))["A"]
    join_offline(path, accept=True, anyway=True, max_epsilon=5)
    assert "at most ε = 5 in all, at δ = 1e-05" in path.with_name("contract.html").read_text()
    client = client_of(path)
    given = [note(ask_alone(client, number), "limit") is None for number in range(1, 7)]
    noise = client.engagement.contract.noise
    assert noise.epsilon(sum(given)) <= 5 < noise.epsilon(sum(given) + 1) and sum(given) > 0


def test_no_noise_needs_a_yes_of_its_own(tmp_path):
    owners = [{"name": "North", "rows": 200, "agreed_pay": 70}]
    sale = Lenders(tmp_path, **{"market.solver": "agreed", "market.owners": owners, "privacy": None})
    with pytest.raises(InputError, match="`no_noise=True`"):
        sale.bid("North", accept=True)
    assert not sale.account("North").spending
    sale.award({"North": {"no_noise": True}})
    with pytest.raises(InputError, match="`no_noise=True`"):
        sale.join("North", accept=True)
    with pytest.raises(InputError, match="not accepted"):
        client_of(sale.of("North"))
    sale.join("North", accept=True, no_noise=True)
    assert client_of(sale.of("North")).epsilon is None
