"""P2's Fig. 4, and its two networks trained on the data that ASOSA buys."""

from itertools import pairwise

import numpy as np

from fedpact.data.named import is_at_hand
from fedpact.planning.contracting import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.workers import staff
from fedpact.report.document import listing, percent
from fedpact.scenario import load
from fedpact.scenario.job import Job
from fedpact.studies.papers.findings import Check, Finding, Panel
from fedpact.studies.papers.setting import FATIGUE, Setting

_FLAT = 0.02
_PARTS = (1 / 16, 1 / 4, 1)


def fig4(setting: Setting) -> Finding:
    curves, checks = {}, []
    for name in ("impala", "appo"):
        workers = load(setting.scenario(), {"workers.policy": name}).workers
        curves[name.upper()] = np.array(staff(20, workers, setting.progress)[2])
    ends = {name: [part.mean() for part in np.array_split(curve, 10)[-2:]] for name, curve in curves.items()}
    for name, (before, last) in ends.items():
        result = f"Its mean reward is {before:.4f} and {last:.4f} in the last two tenths of training."
        checks.append(
            Check(f"{name}'s reward converges.", result, False, bool(abs(last / before - 1) < _FLAT), FATIGUE)
        )
    result = (
        f"They end at {ends['APPO'][1]:.4f} and {ends['IMPALA'][1]:.4f}, from one seed. Reward is a weak test here, "
        "since workers who compete less earn more."
    )
    checks.append(
        Check(
            "APPO does slightly better than IMPALA.", result, False, bool(ends["APPO"][1] > ends["IMPALA"][1]), FATIGUE
        )
    )
    rows = [
        {"algorithm": name, "update": update, "reward": reward}
        for name, curve in curves.items()
        for update, reward in enumerate(curve, 1)
    ]
    panels = [Panel("update", "reward", only=("algorithm", name)) for name in curves]
    choices = {
        key: value
        for key, value in setting.choices("workers").items()
        if key not in ("workers.policy", "workers.supply_episodes")
    }
    return Finding(
        "Twenty workers learn", rows, panels, checks, choices | {"the reward": "a share of the pay on offer"}
    )


def training(setting: Setting) -> Finding:
    from fedpact.running.training_run import TrainingRun  # imports PyTorch

    base, rows, checks, notes = setting.scenario(), [], [], []
    plan = Planner(Job(base, setting.progress)).plan()
    shared = {"training.rounds": 8 if setting.quick else 50, "training.learning_rate": 0.2, "payments.audit": "off"}
    for model, name, keys in (
        ("mlp", "mnist", {"training.hidden": 12, "training.data_dir": setting.mnist_dir}),
        ("cnn", "fashion-mnist", {}),
    ):
        if not (setting.quick or setting.download or keys.get("training.data_dir") or is_at_hand(name)):
            notes.append(f"The {model.upper()} was not trained, as {name} is not on this machine. Add --download.")
            continue
        dataset, scores = "digits" if setting.quick else name, []
        scenario = load(
            base, shared | keys | {"training.dataset": dataset, "training.model": model} | dict(setting.overrides)
        )
        job = Job(scenario, setting.progress)
        contract = contract_of(job, plan)
        for part in _PARTS:
            room = min(1, 1200 / sum(owner.samples for owner in contract.owners)) if setting.quick else 1
            owners = [p.model_copy(update={"samples": max(1, int(p.samples * part * room))}) for p in contract.owners]
            scores.append(TrainingRun(job.task, contract.model_copy(update={"owners": owners})).dry_run())
            rows.append(
                {
                    "model": f"{model.upper()} on {dataset}",
                    "samples": sum(p.samples for p in owners),
                    "test accuracy": scores[-1],
                }
            )
            setting.progress(f"Training the {model.upper()}", len(scores), len(_PARTS))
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
