"""DP-SGD on large models, against Opacus and against training without privacy. Name the models to run, or none for all.

Each way of training runs in a process of its own, so that its peak memory can be read.
`convolution` sets the fast path of the built-in CNN against the general one.
"""

import itertools
import json
import resource
import statistics
import subprocess
import sys
import time
import warnings

import torch
from timing import best_time
from torch import nn

from fedpact.algorithms.sgd.local_steps import add_noise
from fedpact.federation.randomness import RandomSource
from fedpact.models.builtin import Builtin
from fedpact.models.learner import Batch
from fedpact.models.vetting import learner_for
from fedpact.targets import Classes
from fedpact.user_code import import_torchvision

BATCH, TOKENS = 64, 63
TEN_CLASSES = Classes(names=tuple("0123456789"))


def minilm():
    import_torchvision()
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForSequenceClassification

    base = AutoModelForSequenceClassification.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", num_labels=10)
    lora = LoraConfig(task_type="SEQ_CLS", r=4, target_modules=["query", "value"])
    return get_peft_model(base, lora), torch.randint(1000, 20_000, (BATCH, TOKENS))


class Block(nn.Module):
    """Attention is made of plain linear layers, so that every mode of Opacus can run it."""

    def __init__(self, width):
        super().__init__()
        self.first, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.rest = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.first(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.rest(x)


class Transformer(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.words, self.places = nn.Embedding(10_000, width), nn.Embedding(TOKENS, width)
        self.blocks, self.head = nn.Sequential(*(Block(width) for _ in range(4))), nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.blocks(self.words(x) + self.places(torch.arange(TOKENS).expand_as(x))).mean(dim=1))


def transformer():
    return Transformer(), torch.randint(10_000, (BATCH, TOKENS))


def resnet():
    import_torchvision()
    from torchvision.models.resnet import BasicBlock, resnet18

    def forward(self, x):  # Opacus's hooks refuse the sum that torchvision takes in place
        shortcut = x if self.downsample is None else self.downsample(x)
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + shortcut).relu()

    BasicBlock.forward = forward
    module = resnet18(num_classes=10, norm_layer=lambda width: nn.GroupNorm(32, width))
    module.relu = nn.ReLU()
    return module, torch.randn(BATCH, 3, 64, 64)


MODELS = {"minilm": minilm, "transformer": transformer, "resnet": resnet}


def our_step(module, features, labels):
    learner = learner_for(module, features[:4], labels[:4], TEN_CLASSES, private=True)
    parameters, batch = learner.initial()[None], Batch(features[None], labels[None], torch.full((1, BATCH), -1e-4))

    def step():
        change = torch.zeros_like(parameters)
        with learner.training(0):
            learner.add_gradients(change, parameters, batch, 1.0)
        add_noise([RandomSource(0)], change, torch.tensor([1e-4]))
        parameters.add_(change)

    return step


def their_step(module, features, labels, mode):
    from training import stepper

    class Logits(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, x):
            result = self.inner(x)
            return getattr(result, "logits", result)

    step = stepper(Logits().train(), mode)
    return lambda: step(features, labels)


def measure(name, mode):
    import opacus  # noqa: F401  # so that every process holds the same libraries

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    module, features = MODELS[name]()
    labels = torch.randint(10, (BATCH,))
    step = our_step(module, features, labels) if mode == "fedpact" else their_step(module, features, labels, mode)
    seconds = best_time(step, 4, time.process_time)[0]
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def race(name):
    found = {}
    for mode in ("fedpact", "loop", "hooks", "ghost", "expanded weights"):
        done = subprocess.run([sys.executable, __file__, "--measure", name, mode], capture_output=True, text=True)
        if done.returncode == 0:
            found[mode] = json.loads(done.stdout.splitlines()[-1])
        print(
            f"  {mode}:", f"{found[mode][0]:.2f} s, {found[mode][1]:.0f} MiB" if mode in found else done.stderr[-200:]
        )
    ours, plain = found.pop("fedpact"), found.pop("loop")
    best = min(found, key=found.get)
    print(
        f"{name}: {found[best][0] / ours[0]:.2f}x as fast as Opacus ({best}), in {ours[1] / found[best][1]:.2f}x its "
        f"memory; {ours[0] / plain[0]:.2f}x the time without privacy",
        flush=True,
    )


class Wrapped(nn.Sequential):
    """As a class of the user's, it takes the general path."""


def step_time(learner, batch, clip):
    parameters = learner.initial()[None]
    change = torch.zeros_like(parameters)
    with learner.training(0):
        return best_time(lambda: learner.add_gradients(change, parameters, batch, clip), 1, time.process_time)[0]


def convolution():
    torch.manual_seed(0)
    for shape, size, clip in itertools.product([(1, 8, 8), (1, 28, 28), (3, 32, 32)], (16, 64, 256), (1.0, None)):
        features, labels = torch.randn(size, *shape), torch.randint(10, (size,))
        module, batch = (
            Builtin("cnn", 32, (16, 32))(shape, 10),
            Batch(features[None], labels[None], torch.ones(1, size)),
        )
        paths = [
            learner_for(model, features[:4], labels[:4], TEN_CLASSES, private=clip is not None)
            for model in (module, Wrapped(*module))
        ]
        turns = [[step_time(path, batch, clip) for path in paths] for _ in range(12)][1:]
        fast, general = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
        print(f"{shape}, {size} examples, clip {clip}: {fast:.1f} ms against {general:.1f}, {general / fast:.2f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(*sys.argv[2:])
    elif sys.argv[1:] == ["convolution"]:
        convolution()
    else:
        for chosen in sys.argv[1:] or MODELS:
            race(chosen)
