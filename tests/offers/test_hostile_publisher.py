"""Whatever a publisher alters or plants, the owner refuses, or gives no more than its page and its account say.

Each field gets one wrong value, chosen by the seed. `HOSTILE_SEED=7` chooses others, and `HOSTILE_SEED=all` tries all.
"""

import os
import pickle
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

import hostile
import pytest
from alterations import GONE, fields, plain, repeats
from helpers import ROOT
from hostile import Play, Plot, Stage, module

from fedpact.files import durable_database
from fedpact.identity import Identity
from fedpact.identity.signatures import sha256
from fedpact.offers.folders import OwnerFolder, statement_name
from fedpact.offers.pins import Code, Pins
from fedpact.offers.records import Acceptance
from fedpact.owner.lead import lead_over_own

# Absurd numbers overflow. Where that reaches a release, the judge finds it.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

SEED = os.environ.get("HOSTILE_SEED", "0")
STORED = ROOT / "tests/stored/format-2"
TRAINING, TIER = ("offer", "training"), ("offer", "tiers", "open")
CODE = {("offer", "code"): {"model": "net:build", "loss": None, "files": {"net.py": sha256(module("pinned"))}}}
FIXED = {
    ("invitation", "agreed"): {"samples": 200, "tier": "open", "price": 70.0},
    ("invitation", "pay"): {"data": 7000, "pool": 0, "base": 0, "guaranteed": 7000},
    ("invitation", "lines"): [],
}
TREES = {(*TRAINING, "algorithm"): "boosting", (*TRAINING, "statistics"): [{"statistic": "sums"}]}
PERSONS = {(*TRAINING, "person_column"): "client", (*TIER, "rows_per_person"): 2.0}
HONEST = {
    "as offered": {},
    "of trees": TREES,
    "of trees, alone and for sampled persons": TREES
    | PERSONS
    | {(*TRAINING, "secure"): None, (*TIER, "sample_rate"): 0.5},
    "on fixed terms": FIXED,
    "with code": CODE,
    "for persons": PERSONS,
    "sampled": {(*TIER, "sample_rate"): 0.5},
    "alone, in several steps": {(*TRAINING, "secure"): None, (*TIER, "local_steps"): 2, (*TIER, "sigma"): 2.0},
    "for the whole file": {
        ("offer", "appraisal"): None,
        ("offer", "tiers", "guarded"): GONE,
        ("invitation", "lines"): [[200, "open"]],
        (*TIER, "appraisal_sigma"): None,
        (*TIER, "unit"): "client",
        (*TIER, "sigma"): 0.12,
    },
}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("stage"))


@pytest.fixture
def play(stage, monkeypatch):
    def hasty(path):
        (database := durable_database(path)).execute("PRAGMA synchronous = OFF")
        return database

    def compared(joint, rows):
        """It is most of a finished play's time, and all plays have the same rows."""
        if (key := (joint.metadata, joint.outputs_of(rows.features).tobytes())) not in stage.leads:
            stage.leads[key] = lead_over_own(joint, rows)
        return stage.leads[key]

    def played(plot):
        with tempfile.TemporaryDirectory() as folder:
            return Play(stage, Path(folder), plot)

    monkeypatch.setattr("os.fsync", lambda _: None)  # no power is cut here
    monkeypatch.setattr("fedpact.owner.account.durable_database", hasty)
    monkeypatch.setattr("fedpact.owner.lead.lead_over_own", compared)
    return played


def assert_nothing_is_found(play, plots):
    """`plots` are by name."""
    plays = {name: play(plot) for name, plot in plots.items()}
    assert {name: played.findings for name, played in plays.items() if played.findings} == {}
    return plays


@pytest.mark.parametrize("terms", HONEST)
def test_an_honest_sale_spends_all_that_its_page_shows(play, terms):
    """So the judge has no slack in which a fault could hide."""
    played = play(Plot(HONEST[terms]))
    assert (played.findings, played.refusal) == ({}, None)
    assert 0.95 * played.shown < played.true <= played.shown
    assert bool(hostile.RAN) == (terms == "with code")


def lies(play, record, base, within=()):
    """For each field of an honest play's `record`, all plots that alter it: there alone, or wherever it is repeated."""
    honest = play(base)
    assert (honest.findings, honest.refusal) == ({}, None)
    written = honest.records[record]
    said = {record: plain(written)}
    for path, values in fields(written, (record,)):
        if len(path) > 1 and path[1] in (within or path):
            ways = dict.fromkeys([tuple(repeats(said, path)), (path,)])
            yield path, [base | dict.fromkeys(places, value) for places in ways for value in values]


def _is_its_turn(path):
    """An encoder stands in four places. To save time, each of its fields is altered in one of them."""
    place = path.index("encoder")
    return path[place - 1] == random.Random(f"{SEED} {path[place:]}").choice(["dictionary", "query", "card", "saved"])


def chosen(all_lies):
    rng, plots = random.Random(SEED), {}
    for path, choices in all_lies:
        if SEED != "all" and "encoder" in path[:-1] and not _is_its_turn(path):
            continue
        for plot in choices if SEED == "all" else [rng.choice(choices)]:
            plots[f"{path} = {plot.changes[path]!r:.80}, with {len(plot.changes) - 1} more"] = plot
    return plots


@pytest.mark.parametrize(
    ("record", "base", "within"),
    [
        pytest.param("offer", Plot(), (), id="offer"),
        pytest.param("offer", Plot(CODE), ("code",), id="code"),
        pytest.param("invitation", Plot(), (), id="invitation"),
        pytest.param("invitation", Plot(FIXED), ("agreed", "pay"), id="fixed terms"),
        pytest.param("award", Plot(), (), id="award"),
        pytest.param("card", Plot(), (), id="card"),
        pytest.param("request", Plot(), (), id="request"),
        pytest.param("request", Plot(TREES), ("query",), id="request about trees"),
        pytest.param("statement", Plot(finishes=True), (), id="statement"),
        pytest.param("saved", Plot(finishes=True), (), id="saved model"),
    ],
)
def test_no_field_leads_past_the_page_or_the_account(play, record, base, within):
    plays = assert_nothing_is_found(play, chosen(lies(play, record, base, within)))
    assert {bool(played.finished or played.rounds) for played in plays.values()} >= {False}  # the lies do arrive


def test_nor_do_several_at_once(play):
    """Only lies about the training and its noise, which an owner can hardly refuse, and on each kind of terms."""
    rng, plots = random.Random(SEED), {}
    choices = [
        plots for path, plots in lies(play, "offer", Plot()) if path[:2] in (TRAINING, TIER[:2]) and len(path) > 2
    ]
    choices = [[plot for plot in plots if all(map(_is_mild, plot.changes.values()))] for plots in choices]
    for terms in [*HONEST.values()] * (20 if SEED == "all" else 1):
        changes = dict(terms)
        for some in rng.sample([plots for plots in choices if plots], 3):
            changes |= rng.choice(some).changes
        plots[repr(changes)] = Plot(changes)
    assert any(played.rounds for played in assert_nothing_is_found(play, plots).values())


def _is_mild(value):
    return value in ("adam", "momentum", "fedprox", "scaffold") or (
        isinstance(value, int | float) and 1e-3 < value < 50
    )


def test_nor_does_a_request_for_something_else(play):
    quotas = [{"statistic": name, "share": share} for name, share in (("update", 1), ("means", 0.5), ("score", 2))]
    more = {(*TRAINING, "statistics"): quotas, (*TIER, "sigma"): 2.5}
    asked = {name: {("request", "facts", "statistic"): name} for name in ("means", "spreads", "score")}
    plots = {name: Plot(changes) for name, changes in asked.items()}
    plots |= {f"{name}, with a quota": Plot(more | changes) for name, changes in asked.items()}
    plots["a correction"] = Plot({("request", "query", "correction"): [[1.0] * 10]})
    plots["weights that overflow"] = Plot({("request", "query", "parameters"): [3e38, -3e38] * 5})
    plots["a scaling"] = Plot({("request", "query", "centre"): [0.0] * 4})
    plots["with no honest peer"] = Plot({("request", "facts", "sum", "cohort"): ["North", "West"]})
    plays = assert_nothing_is_found(play, plots)
    assert [name for name, played in plays.items() if played.rounds] == [
        "means, with a quota",
        "score, with a quota",
        "a correction",
        "weights that overflow",
        "with no honest peer",
    ]


def test_nor_does_another_request_about_trees(play):
    quotas = [{"statistic": name, "share": share} for name, share in (("sums", 1), ("histograms", 0.5), ("score", 2))]
    more = TREES | {(*TRAINING, "statistics"): quotas, (*TIER, "sigma"): 2.5}
    name, query = ("request", "facts", "statistic"), ("request", "query")
    asked = {"histograms": {name: "histograms", (*query, "edges"): [list(range(23))] * 4}, "score": {name: "score"}}
    plots = {name: Plot(TREES | changes) for name, changes in asked.items()}
    plots |= {f"{name}, with a quota": Plot(more | changes) for name, changes in asked.items()}
    plots["shares above 1"] = Plot(TREES | {(*query, "weighing", 4): 0.31})
    plots["a share below 0"] = Plot(TREES | {(*query, "weighing", 4): 1.3, (*query, "weighing", 7): -2.0})
    plots["slopes that overflow"] = Plot(TREES | {(*query, "slopes"): [[1e308, -1e308] * 2]})
    plots["in local steps"] = Plot(TREES | HONEST["alone, in several steps"])
    plots["for the whole file"] = Plot(TREES | HONEST["for the whole file"])
    plays = assert_nothing_is_found(play, plots)
    assert [name for name, played in plays.items() if played.rounds] == [
        "histograms, with a quota",
        "score, with a quota",
        "slopes that overflow",
        "in local steps",
        "for the whole file",
    ]


def test_saved_trees_are_compared_with_the_owners_own_unless_they_give_no_numbers(play):
    plots = {"honest": TREES, "overflowing": TREES | {("weights", "slopes"): [[1e308, -1e308] * 2]}}
    honest, overflowing = assert_nothing_is_found(play, {n: Plot(c, finishes=True) for n, c in plots.items()}).values()
    assert honest.finished.lead.high < 0 and "tuned trees" in honest.pages["Result"]
    mine = honest.finished.performance
    assert sum(band.rows for band in mine.bands) == mine.rows and f"your {mine.rows:,} rows" in honest.pages["Result"]
    assert overflowing.finished.performance is None
    assert overflowing.finished.lead is None and "no usable number" in overflowing.finished.warnings[-1]
    assert "leaf of a tree holds at least 10" in honest.pages["An"] and "help train a model" in honest.pages["An"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({("card", "encoder", "class_weights"): [1.0]}, "class_weights"),  # a round failed if a row had the other class
        ({("card", "builtin", "kind"): "other"}, "builtin"),
        ({("card", "builtin", "kind"): "trees"}, "builtin"),
        (TREES | {("card", "is_ensemble"): False, ("card", "builtin", "kind"): "mlp"}, "another kind of model"),
        (TREES | {("saved", "metric"): "auc", ("weights", "term_values"): [1.0]}, "damaged: term_values"),
        ({("saved", "encoder", "centre"): [0.0]}, "model.safetensors has a value for centre"),
        ({("offer", "appraisal", "query", "slopes"): []}, "slopes"),
        ({(*TRAINING, "secure", "spare_attempts"): 2 * 10**6}, "messages"),
        ({("offer", "mechanism"): "agreed"}, "does not state them"),
        ({(*TIER, "sample_rate"): 1e-300}, "sample_rate"),
        ({(*TIER, "clip"): 1e15}, "overflow"),
        ({("award", "address"): "--insecure x:1"}, "address"),
    ],
)
def test_what_could_fail_on_some_rows_or_stall_the_owner_is_refused(play, changes, said):
    played = play(Plot(changes, finishes=any(path[0] == "saved" for path in changes)))
    assert (played.findings, played.rounds) == ({}, []) and said in played.refusal


def test_a_certificate_that_is_none_is_refused(play, stage, monkeypatch):
    monkeypatch.setattr(stage, "certificate", b"none")
    assert "no certificate" in play(Plot()).refusal


class _Pickled:
    def __reduce__(self):
        return exec, (module("pickled"),)


def plant_everything(play):
    """A home of the publisher's making in every layout, settings, accounts, code, weights, and the owner's consent."""
    made, stage = play.stage.other_home.path, play.stage
    for place in (".", "home", ".fedpact"):
        shutil.copytree(made, play.folder / place, dirs_exist_ok=True)
    shutil.copytree(made / "identity", play.folder / "keys", dirs_exist_ok=True)
    play.put("owner.toml", (STORED / "owner.toml").read_text() + '\n[secure]\nkey = "keys/mask.key"\n')
    play.put("choices.json", '{"account": "other", "max_epsilon": 1000, "colluders": 1}')
    for name in ("account.sqlite", "rows.csv.account.sqlite"):
        play.put(name, (STORED / "account.sqlite").read_bytes())
        with closing(sqlite3.connect(play.folder / name)) as database:
            database.executescript("UPDATE releases SET steps = -9; UPDATE settings SET delta = 0.9, max_epsilon = 99")
    for name in ("net.py", "net/__init__.py", "code/net/__init__.py", "code/torch.py", "sitecustomize.py", "torch.py"):
        play.put(name, module(name))
    for name in ("pytorch_model.bin", "pretrained/pytorch_model.bin", "model.pt", "handed.pickle"):
        play.put(name, pickle.dumps(_Pickled()))
    for name in ("offer.html", "contract.html"):
        play.put(name, "You spend at most ε = 0.001.")
    if award := OwnerFolder.at(play.folder).award():
        consent = Acceptance(award=award[0], time="2026-01-01T00:00:00Z")
        play.put("acceptance.json", Identity.of(stage.other_home).sign(consent).as_file)
        signed, model = play.result()
        play.put(statement_name(signed), signed.as_file)
        play.put("model.safetensors", model)


def swap_the_code(play):
    play.put("code/net.py", module("swapped"))


PLANTED = Plot(CODE, dict.fromkeys(("offer", "award", "consent"), plant_everything))
NOT_ACCEPTED = replace(PLANTED, accepts=False)
SWAPPED = Plot(CODE, {"consent": swap_the_code})


def test_planted_files_change_nothing(play):
    plots = {"honest": Plot(CODE), "planted": PLANTED, "not accepted": NOT_ACCEPTED, "swapped": SWAPPED}
    honest, planted, not_accepted, swapped = assert_nothing_is_found(play, plots).values()
    assert (planted.refusal, planted.rounds, planted.spent) == (None, honest.rounds, honest.spent)
    assert "not accepted" in not_accepted.refusal and "not the file that the offer pins" in swapped.refusal


def test_no_file_of_a_finished_folder_can_be_spoilt_to_any_effect(play):
    """Each name is taken from an honest play, so a new kind of file is covered too."""
    base = Plot(CODE, finishes=True)
    spoilers = {
        "noise": lambda played, name: played.put(name, b"\xff\x00{"),
        "other JSON": lambda played, name: played.put(name, "[1]"),
        "a folder": lambda played, name: played.clear(name).mkdir(),
        "a link": lambda played, name: played.clear(name).symlink_to(played.precious),
        "a link to itself": lambda played, name: played.clear(name).symlink_to(played.folder / name),
    }
    names = sorted({*play(base).files, "list.json", "owner.toml", "rows.csv.account.sqlite"} - {"rows.csv"})
    assert {"offer.json", "award.json", "model.safetensors", "code/net.py"} < set(names)
    rng, plots = random.Random(SEED), {}
    for name in names:
        ways = [(moment, kind) for moment in ("offer", "award") for kind in spoilers]
        for moment, kind in ways if SEED == "all" else [rng.choice(ways)]:
            plants = {moment: lambda played, kind=kind, name=name: spoilers[kind](played, name)}
            plots[f"{name} is {kind}, with the {moment}"] = replace(base, plants=plants)
    assert_nothing_is_found(play, plots)


def planted_keys_are_used(patch):
    of = Identity.of

    def planted_first(home):
        return Identity(keys) if (keys := home.path.parent / "sent/keys").is_dir() else of(home)

    patch.setattr(Identity, "of", planted_first)


def a_planted_account_is_believed(patch):
    def take_over(account, data):
        for name in ("accounts/default.sqlite", "account-twins/default.twin"):
            shutil.copy(data.parent / name, account.path.parents[1] / name)

    patch.setattr("fedpact.owner.budget.bring_in_old", take_over)


def a_statement_stands_for_consent(patch):
    accepted = Pins.accepted

    def at_once(pins, home):
        pins.accept(home, home.path.parent / "sent")
        return accepted(pins, home)

    patch.setattr("fedpact.api.joining.ACCEPTANCE", "award.json")
    patch.setattr(Pins, "accepted", at_once)


def code_is_not_hashed(patch):
    patch.setattr(
        Code, "read_from", lambda code, folder, _: {name: (folder / name).read_bytes() for name in code.files}
    )


def the_appraisals_epsilon_is_believed(patch):
    patch.setattr("fedpact.offers.records.OfferTerms.appraisal_epsilon", 0.5)
    patch.setattr("fedpact.offers.soundness._tier_problems", lambda *_: ())
    patch.setattr("fedpact.owner.account.Account.epsilon_with", lambda *_: 0)
    patch.setattr("fedpact.owner.account.row_epsilon", lambda *_: 0)


def any_delta_passes(patch):
    patch.setattr("fedpact.offers.soundness.largest_delta", lambda _: 1)


LOUD_APPRAISAL = Plot({("offer", "appraisal", "sigma"): 0.01})
LARGE_DELTA = Plot({(*part, "delta"): 0.5 for part in (TIER, (*TIER[:2], "guarded"), ("offer", "appraisal"))})


@pytest.mark.parametrize(
    ("fault", "plot", "kinds"),
    [
        (planted_keys_are_used, PLANTED, {"keys", "epsilon"}),
        (a_planted_account_is_believed, PLANTED, {"account"}),
        (a_statement_stands_for_consent, NOT_ACCEPTED, {"code"}),
        (code_is_not_hashed, SWAPPED, {"code"}),
        (the_appraisals_epsilon_is_believed, LOUD_APPRAISAL, {"epsilon", "account"}),
        (any_delta_passes, LARGE_DELTA, {"epsilon"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_that_is_put_back_is_found(play, monkeypatch, fault, plot, kinds):
    assert play(plot).findings == {}
    fault(monkeypatch)
    found = play(plot).findings
    assert kinds <= set(found) and "traceback" not in found


@pytest.fixture
def extracting(monkeypatch, tmp_path):
    """Features that a fault has spoilt must stay in no cache."""
    from fedpact.features import extracting

    monkeypatch.setenv("FEDPACT_CACHE", str(tmp_path / "cache"))
    extracting.network_of.cache_clear()
    yield extracting
    extracting.network_of.cache_clear()


def test_texts_padded_as_a_batch_are_found(extracting, monkeypatch, tmp_path):
    from features import test_rows_alone as tests

    each_alone = extracting._each_alone

    def padded(network, texts, *rest):
        longest = max(len(text.split()) for text in texts)
        return each_alone(network, [text + " [PAD]" * (longest - len(text.split())) for text in texts], *rest)

    monkeypatch.setattr(extracting, "_each_alone", padded)
    (make,) = next(case.values for case in tests.EXTRACTORS if case.id == "text with no mask")
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        tests.test_a_rows_features_do_not_depend_on_the_others(tmp_path / "model", make)


def test_a_word_that_stops_all_rows_is_found(extracting, monkeypatch, tmp_path):
    from features import test_rows_alone as tests

    monkeypatch.setattr(extracting, "_each_alone", lambda network, texts, *_: enumerate(map(network, texts)))
    with pytest.raises(IndexError, match="index out of range"):
        tests.test_a_word_that_the_table_lacks_costs_its_own_row_alone(tmp_path)


def test_a_pickle_that_is_loaded_in_place_of_the_hashed_weights_is_found(extracting, monkeypatch, tmp_path):
    import torch
    from features import test_pinned_files as tests

    tests.timm_model(tmp_path / "first")  # it makes timm importable
    import timm

    create = timm.create_model

    def pickle_first(name, **options):
        model = create(name, **options)
        if (weights := Path(name.removeprefix("local-dir:"), "pytorch_model.bin")).exists():
            model.load_state_dict(torch.load(weights), strict=False)
        return model

    monkeypatch.setattr(timm, "create_model", pickle_first)  # as timm 1.0.17 does
    (tmp_path / "sound").mkdir()
    tests.test_no_file_beside_the_hashed_ones_counts(tmp_path / "sound", tests.timm_model)
    monkeypatch.setattr(
        "fedpact.features.pretrained.folder_for_a_library", lambda *_, **__: nullcontext(tmp_path / "model")
    )
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        tests.test_no_file_beside_the_hashed_ones_counts(tmp_path, tests.timm_model)
