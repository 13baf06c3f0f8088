"""Exact sums among real clients in one process: what they add up to, and all that an owner refuses."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cohorts import DirectNodes, accepted, at_home, client_of, home_of, named, serve
from messages import request_to, values

import fedpact
from fedpact.contract import StudyTerms
from fedpact.errors import FedpactError, InputError
from fedpact.federation.aggregators.base import Answer
from fedpact.federation.masks import exact_grid, from_words
from fedpact.flower.messages import SumTerms, note, pack_note, pack_reply
from fedpact.ledger.database import Ledger
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.soundness import offer_problems
from fedpact.owner import acceptance
from fedpact.owner.account import Account
from fedpact.owner.dealing import Dealing
from fedpact.publisher.runner import Runner
from fedpact.report.account import account_document
from fedpact.report.run import write_report
from fedpact.verify.exact import exact_sum_problems

pytestmark = pytest.mark.slow

NAMES, ROWS, FORMULA = "ABCD", 61, "ill ~ age + sex"
GRID = exact_grid(len(NAMES) * ROWS)


def site(place):
    rng = np.random.default_rng(place)
    age, sex = rng.uniform(20, 90, ROWS).round(1), rng.choice(["f", "m"], ROWS)
    return pd.DataFrame({"age": age, "sex": sex, "ill": (rng.logistic(size=ROWS) < (age - 55) / 20).astype(int)})


def write_site(place, path):
    site(place).to_csv(path.with_name("data.csv"), index=False)


def study(**changes):
    owners = [{"name": name, "agreed_samples": ROWS, "rows": ROWS, "agreed_pay": 100} for name in NAMES]
    columns = {"age": [0, 100], "sex": ["f", "m"], "ill": [0, 1]}
    keys = {
        "market": {"solver": "agreed", "owners": owners},
        "privacy": {"tiers": [{"name": "exact", "sigma": 0}], "spare_attempts": 2},
        "training": {"columns": columns},
        "study": {"formula": FORMULA, "family": "binomial"},
    }
    return named(fedpact.load(fedpact.Scenario(**keys), changes))


class Consortium:
    def __init__(self, folder):
        self.folder, self.run = folder, folder / "fed/run"
        self.paths = accepted(folder, study(), write_site)
        self.clients = {name: client_of(path) for name, path in self.paths.items()}

    def serve(self, tamper=None):
        return serve(self.folder, study(), self.clients, tamper)

    def first_query(self):
        ask = mock.Mock(return_value=Answer(None, []))
        Runner(study(), self.run).training.algorithm.play(mock.Mock(number=1, ask=ask))
        return ask.call_args.args[0].arrays


@pytest.fixture
def group(tmp_path):
    return Consortium(tmp_path)


def ask(client, arrays, cohort=NAMES, query="regression", attempt=0, **changes):
    terms = {"cohort": list(cohort or ""), "colluders": 1, "bits": 64, "grid": GRID} | changes
    shared = SumTerms(**terms) if cohort else None
    return client.answer(request_to(client, 1, attempt, query, shared=shared, arrays=arrays).pack("nonce"))


def total(replies):
    return from_words(np.sum([values(reply) for reply in replies], axis=0, dtype=np.uint64), 2.0**GRID)


def missing(who, since):
    def tamper(name, request, reply):
        return None if name == who and request["facts"]["round"] >= since else reply

    return tamper


def epsilons_in(value):
    """Whatever any JSON below `value` gives under a key that speaks of ε."""
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [e for key, part in inner for e in ([part] if "epsilon" in str(key) else epsilons_in(part))]


def test_real_owners_get_the_pooled_regression_after_a_pause_and_claim_no_epsilon(group, tmp_path):
    with pytest.raises(FedpactError, match=r"pauses in round 3, as exact sums need every owner\. D: no update"):
        group.serve(missing("D", 3))
    run = group.serve()
    sites = {name: site(place) for place, name in enumerate(NAMES)}
    pooled = smf.logit(FORMULA, pd.concat(sites.values())).fit(disp=0, tol=1e-12)
    found = {term.term: term.estimate for term in run.study.coefficients}
    assert sorted(found.values()) == pytest.approx(sorted(pooled.params), abs=1e-6, rel=0)
    simulated = fedpact.run(study(**{"training.dataset": sites}), tmp_path / "simulated")
    assert simulated.study == run.study  # to the last bit
    assert [owner.amount for owner in run.owners] == [100] * 4
    assert fedpact.verify(group.run).ok

    for folder, result in ((group.run, run), (simulated.folder, simulated)):
        stored = [json.loads(path.read_bytes()) for path in folder.rglob("*.json")]
        claims = epsilons_in([*stored, result.model_dump(mode="json")])
        assert set(claims) == {None}
    with at_home(group.paths["A"]):
        account = fedpact.account()
    assert (account.epsilon, account.spending[0].epsilon, account.spending[0].releases) == (None, None, 21)
    assert "unbounded" in account_document(account).answer[0]

    history = Ledger(group.run).read()
    first, contract = history.rounds[0], history.terms.contract

    def with_first(**changes):
        return replace(history, rounds=[first.model_copy(update=changes), *history.rounds[1:]])

    def with_contract(**changes):
        return replace(
            history, terms=history.terms.model_copy(update={"contract": contract.model_copy(update=changes)})
        )

    forged = {
        "less than the whole": with_first(attempts=[first.attempts[0].model_copy(update={"cohort": (0, 1, 2)})]),
        "more requests": with_first(attempts=first.attempts * 3),
        "without an owner": with_first(dropped={3: "it was late"}),
        "needs 3": with_contract(owners=contract.owners[:2]),
        "another cohort": with_contract(owners=contract.owners[:3]),
    }
    for words, broken in forged.items():
        assert words in " ".join(exact_sum_problems(broken))


def test_a_study_that_is_closed_pays_in_full_all_but_the_missing_owner(group):
    for _ in range(2):
        with pytest.raises(FedpactError, match="pauses in round 6"):
            group.serve(missing("D", 6))
    fedpact.close(group.run, scenario=study())
    paid = pd.read_csv(group.run / "payouts.csv").set_index("name").amount
    assert paid.to_dict() == {"A": 100, "B": 100, "C": 100, "D": 25}
    assert fedpact.verify(group.run).ok


def test_nobody_is_asked_while_one_is_away_and_garbage_halves_nothing(group):
    runner = Runner(study(), group.run)
    nodes = DirectNodes(runner, group.clients)
    nodes.online.remove("B")
    with pytest.raises(FedpactError, match="B: it was not connected"):
        runner.carry_out(nullcontext(nodes), write_report)
    with pytest.raises(FedpactError, match="C: it refused"):
        group.serve(lambda name, request, reply: pack_note("refusal", "no") if name == "C" else reply)

    def garbage(name, request, reply):
        words = np.random.default_rng(0).integers(0, 2**64, len(values(reply)), dtype=np.uint64)
        asked = request_to(group.clients[name], request["facts"]["round"], request["facts"]["attempt"])
        return pack_reply(asked, words, 3) if name == "B" else reply

    for _ in range(2):
        with pytest.raises(FedpactError, match="cannot tell whose"):
            group.serve(garbage)
    assert [client.rounds for client in group.clients.values()] == [3] * 4
    with pytest.raises(FedpactError, match="stops in round 20, as the 2 retries"):
        group.serve()
    fedpact.close(group.run, scenario=study())
    assert pd.read_csv(group.run / "payouts.csv").amount.tolist() == [100] * 4
    assert fedpact.verify(group.run).ok


def test_an_owner_answers_only_in_the_whole_cohort_and_only_so_often(group):
    own, arrays = group.clients["A"], group.first_query()
    refused = [
        ("asked alone", {"cohort": None}),
        ("not whole", {"cohort": "A"}),
        ("not whole", {"cohort": "ABC"}),
        ("twice", {"cohort": "ABCC"}),
        ("not among its peers", {"cohort": "ABCE"}),
        ("no grid", {"grid": None}),
        ("no grid", {"grid": 62}),
        ("no grid", {"bits": 32}),
        ("does not allow", {"query": "sums"}),
        ("does not allow", {"query": "summary"}),
    ]
    for words, changes in refused:
        assert words in note(ask(own, arrays, **changes), "refusal")
    assert own.rounds == 0

    replies = [ask(client, arrays) for client in group.clients.values()]
    assert np.linalg.norm(total(replies)) <= 4 * ROWS
    assert all(np.linalg.norm(total(replies[:count])) > 4 * ROWS for count in (1, 2, 3))
    assert (values(ask(own, arrays)) == values(replies[0])).all()
    assert own.rounds == 1

    engagement = group.clients["D"].engagement
    encoder = engagement.metadata.encoder.model_copy(update={"scale": (1e9, *engagement.metadata.encoder.scale[1:])})
    misled = type(own)(replace(engagement, metadata=engagement.metadata.model_copy(update={"encoder": encoder})))
    replies = [ask(client, arrays, attempt=1) for client in (*list(group.clients.values())[:3], misled)]
    assert np.linalg.norm(total(replies)) > 4 * ROWS

    assert all("arrays" in ask(own, arrays, attempt=attempt) for attempt in range(2, 22))
    for client in (own, client_of(group.paths["A"])):
        assert "no more exact sums" in note(ask(client, arrays, attempt=22), "refusal")
    assert own.rounds == 22


def test_an_owner_must_opt_in_confirm_all_and_have_no_limit(group, tmp_path):
    path, arrays = group.paths["A"], group.first_query()
    own = group.clients["A"].engagement
    with at_home(path):
        with pytest.raises(InputError, match=r"exact sums.*no_noise"):
            fedpact.join(path.parent, accept=True)
        with pytest.raises(InputError, match="only among 5 owners"):
            client_of(path, colluders=3)
        award = own.award.opened(acceptance.AwardNotice)
        with pytest.raises(InputError, match="need 3 owners, and the award lists 2"):
            acceptance._refuse_unless_sound(own.dealing, award.model_copy(update={"peers": award.peers[:2]}))
        fedpact.peers(path.parent, withdraw=["C"])
        with pytest.raises(InputError, match="have not confirmed C"):
            client_of(path)
    member = replace(group.clients["A"]._member, confirmed=["B", "D"])
    group.clients["A"]._member = member
    assert "not confirmed them all" in note(ask(group.clients["A"], arrays), "refusal")

    Account(home_of(group.paths["B"])).set_limit(1e6, None)
    assert "no more exact sums" in note(ask(group.clients["B"], arrays), "refusal")
    with at_home(group.paths["B"]), pytest.raises(InputError, match="No limit has room"):
        fedpact.join(group.paths["B"].parent, accept=True, no_noise=True)
    assert [client.rounds for client in group.clients.values()] == [0] * 4

    # A yes to one offer is none to the next.
    again = fedpact.offer(study(), tmp_path / "again").owners
    for name, said, words in [("C", {}, r"exact sums.*no_noise"), ("B", {"no_noise": True}, "past any limit")]:
        with at_home(group.paths[name]), pytest.raises(InputError, match=words):
            fedpact.bid(again[name], data=group.paths[name].with_name("data.csv"), accept=True, anyway=True, **said)
        assert OwnerFolder.at(again[name]).bid() is None


def test_an_owner_refuses_an_offer_that_bends_the_terms(tmp_path):
    sent = OwnerFolder.at(fedpact.offer(study(), tmp_path / "offer").owners["A"])
    terms, training = sent.terms, sent.terms.training
    assert not list(offer_problems(terms, sent.invitation, ROWS))
    assert "can single out one person" in (sent.path / "offer.html").read_text(encoding="utf-8")

    def trained(**changes):
        return {"training": training.model_copy(update=changes)}

    def secured(**changes):
        return trained(secure=training.secure.model_copy(update=changes))

    bent = {
        "a model to train": trained(algorithm="boosting"),
        "a term for the site": trained(study=StudyTerms(**dict(training.study) | {"site_term": True})),
        "no masks": trained(aggregation="local"),
        "leave some owners out": trained(participation=0.75),
        "answers alone": secured(open_rounds=(1,)),
        "need not be confirmed": secured(confirmed_peers=False),
        "tiers with noise": {"tiers": {"noised": study().noise(1.0)}},
        "not under the terms of exact sums": trained(secure=None),
    }
    for words, changes in bent.items():
        assert words in " ".join(offer_problems(terms.model_copy(update=changes), sent.invitation, ROWS))


def test_a_check_doubts_a_column_that_stands_for_the_site(tmp_path):
    sent = fedpact.offer(study(), tmp_path / "offer").owners["A"]
    for rows, expected in [
        (site(0), []),
        (site(0).assign(sex="f"), [("doubt", "sex")]),
        (pd.concat([site(0), site(1)[:3]]), [("note", None)]),
    ]:
        rows.to_csv(data := tmp_path / "rows.csv", index=False)
        found = fedpact.check(sent, data=data).findings
        assert [(finding.severity, finding.column) for finding in found if finding.kind == "terms"] == expected


def test_an_auction_buys_exact_sums_at_their_cost_and_not_from_an_owner_with_a_limit(tmp_path):
    owners = [{"name": name, "unit_cost": 1, "rows": ROWS} for name in "ABCDE"]
    owners[-1] |= {"unit_cost": 0.01, "max_epsilon": 1000}
    keys = {"market": {"solver": "auction", "owners": owners}, "privacy.tiers.exact.cost": 20}
    scenario = study(**keys, **{"study.term": "sex", "study.target_width": 1.6})
    paths = accepted(tmp_path, scenario, write_site, unit_cost=0.9, tier_costs={"exact": 15})
    contracts = Ledger(tmp_path / "fed/run").read().terms.contract.owners
    assert "E" not in paths
    assert len(contracts) >= 3
    for owner in contracts:
        assert (owner.tier, owner.noise) == ("exact", None)
        assert owner.pay.data >= 100 * (0.9 * owner.samples + 15)


def test_too_few_who_say_yes_get_no_contract(tmp_path):
    offer = fedpact.offer(study(), tmp_path / "offer")
    for place, (name, sent) in enumerate(offer.owners.items()):
        write_site(place, sent / "offer.json")
        said = {"data": sent / "data.csv", "no_noise": True, "anyway": True} if name in "AB" else {"decline": True}
        with at_home(sent):
            shutil.copy(fedpact.bid(sent, **said).file, offer.bids)
    deployed = fedpact.deploy(study(), tmp_path / "fed", address="127.0.0.1:9092", bids=offer.bids)
    assert not deployed.owners
    assert "3 owners" in deployed.plan.market.no_deal
    sent = shutil.copytree(deployed.left_out["A"].parent, offer.owners["A"], dirs_exist_ok=True)
    acceptance.take_award(dealing := Dealing.at(sent, home_of(sent)))
    assert acceptance.kept_award(dealing)[1].contract is None
