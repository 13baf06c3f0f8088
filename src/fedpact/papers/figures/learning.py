"""P2's Fig. 4, and its two networks trained on the data that ASOSA buys."""

from itertools import pairwise

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.named import is_at_hand
from fedpact.events import Stage, advance
from fedpact.papers.figures.findings import Check, Finding, Panel
from fedpact.papers.figures.setting import CASES, FATIGUE, Setting
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.workers import staff
from fedpact.report.formatting import listing, percent
from fedpact.scenario import load
from fedpact.scenario.job import Job

_FLAT, _SLIGHT = 0.02, 0.1
_PARTS = (1 / 16, 1 / 4, 1)


def _learning_curves(setting: Setting, case: str, algorithm: str) -> Floats:
    """The reward at each update, a row for each seed."""
    workers = load(setting.scenario(case=case), {"workers.policy": algorithm.lower()}).workers
    seeds = range(workers.policy_seed, workers.policy_seed + (2 if setting.quick else 3))
    return np.array([staff(20, workers.model_copy(update={"policy_seed": seed}))[2] for seed in seeds])


def _tenth(curves: Floats, which: int) -> Floats:
    """Each seed's mean reward in one tenth of training."""
    return np.array_split(curves, min(10, curves.shape[1]), axis=1)[which].mean(axis=1)


def _converges(curves: Floats) -> tuple[bool, str]:
    before, last = _tenth(curves, -2 if curves.shape[1] > 1 else -1), _tenth(curves, -1)
    flat = np.abs(last - before) < _FLAT * np.abs(before)
    return bool(flat.all()), (
        f"the last two tenths of training give {before.mean():.4f} and {last.mean():.4f}, and differ by less than "
        f"{_FLAT:.0%} in {flat.sum()} of {len(flat)} seeds"
    )


def _slightly_better(appo: Floats, impala: Floats) -> tuple[bool, str]:
    ours, theirs = _tenth(appo, -1), _tenth(impala, -1)
    lead, ahead = (ours.mean() - theirs.mean()) / abs(theirs.mean()), ours > theirs
    found = (
        f"they end at {ours.mean():.4f} and {theirs.mean():.4f}: {lead:+.1%}, with APPO ahead in {ahead.sum()} of "
        f"{len(ahead)} seeds"
    )
    return bool(ahead.all() and lead <= _SLIGHT), found


def fig4(setting: Setting) -> Finding:
    """The reward of twenty workers as they learn by IMPALA and by APPO."""
    curves = {(case, name): _learning_curves(setting, case, name) for case in CASES for name in ("IMPALA", "APPO")}
    checks = [
        Check.of_cases(f"{name}'s reward converges.", {case: _converges(curves[case, name]) for case in CASES}, FATIGUE)
        for name in ("IMPALA", "APPO")
    ]
    checks.append(
        Check.of_cases(
            "APPO does slightly better than IMPALA.",
            {case: _slightly_better(curves[case, "APPO"], curves[case, "IMPALA"]) for case in CASES},
            FATIGUE,
            f"“Slightly” is read as ahead in every seed, and by at most {_SLIGHT:.0%}. Reward is a weak test here, "
            "since workers who compete less earn more.",
        )
    )
    rows = [
        {"case": case, "algorithm": name, "update": update, "reward": rewards.mean(), "reward ±": rewards.std(ddof=1)}
        for (case, name), by_seed in curves.items()
        for update, rewards in enumerate(by_seed.T, 1)
    ]
    panels = [Panel("update", "reward", "algorithm", "reward ±", only=("case", case)) for case in CASES]
    choices = {
        key: value
        for key, value in setting.choices("workers").items()
        if key not in ("workers.policy", "workers.supply_episodes")
    }
    choices["the reward"] = (
        f"a share of the pay on offer; the mean and deviation of {len(curves[CASES[0], 'APPO'])} seeds"
    )
    return Finding("Twenty workers learn", rows, panels, checks, choices)


def training(setting: Setting) -> Finding:
    """The test accuracy of P2's two networks, on parts of the data that ASOSA buys."""
    from fedpact.publisher.training_run import TrainingRun  # imports PyTorch

    base, rows, checks, notes = setting.scenario(), [], [], []
    if setting.quick and setting.mnist_dir:
        notes.append(
            "The quick mode trains on the built-in digits, and did not read `mnist_dir=`. Leave out `quick=True`."
        )
    plan = Planner(Job(base)).plan()
    shared = {"training.rounds": 8 if setting.quick else 50, "training.learning_rate": 0.2, "payments.audit": "off"}
    for model, name, keys in (
        ("mlp", "mnist", {"training.hidden": 12, "training.data_dir": setting.mnist_dir}),
        ("cnn", "fashion-mnist", {}),
    ):
        if not (setting.quick or setting.download or keys.get("training.data_dir") or is_at_hand(name)):
            notes.append(f"The {model.upper()} was not trained, as {name} is not on this machine. Add `download=True`.")
            continue
        dataset, scores = "digits" if setting.quick else name, []
        scenario = load(
            base, shared | keys | {"training.dataset": dataset, "training.model": model} | dict(setting.overrides)
        )
        job = Job(scenario)
        contract = contract_of(job, plan)
        for part in _PARTS:
            room = min(1, 1200 / sum(owner.samples for owner in contract.owners)) if setting.quick else 1
            owners = [p.model_copy(update={"samples": max(1, int(p.samples * part * room))}) for p in contract.owners]
            score = TrainingRun(job.task, contract.model_copy(update={"owners": owners})).dry_run()
            if score is None:
                raise scenario.problem("the networks cannot be scored. Give training.dataset test rows.")
            scores.append(score)
            rows.append(
                {
                    "model": f"{model.upper()} on {dataset}",
                    "samples": sum(p.samples for p in owners),
                    "test accuracy": scores[-1],
                }
            )
            advance(Stage.FIGURE_MODEL, len(scores), len(_PARTS), model.upper())
        slopes = [(b - a) / (y - x) for (x, a), (y, b) in pairwise(zip(_PARTS, scores, strict=True))]
        checks.append(
            Check(
                f"Real accuracy rises with data, ever more slowly: the {model.upper()} on {dataset}.",
                f"A sixteenth, a quarter and all of the {rows[-1]['samples']:,} samples give "
                f"{listing(list(map(percent, scores)))}.",
                slopes[0] > slopes[1] > 0,
            )
        )
    choices = shared | {
        f"training.{key}": getattr(base.training, key) for key in ("local_steps", "batch_size", "channels", "hidden")
    }
    choices |= {"the market": "that of p2-fig5"}
    return Finding(
        "Networks on the data that ASOSA buys",
        rows,
        [Panel("samples", "test accuracy", "model")] * bool(rows),
        checks,
        choices,
        notes,
    )
