"""A round of fedpact against a round of Flower's FedAvg, with three owners of Fashion-MNIST, over TLS on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

import fedpact
from fedpact.data.named import load_named
from fedpact.flower.deployment import write_app
from fedpact.flower.runtime import LOOPBACK, free_port
from fedpact.home import Home
from fedpact.ledger.database import Ledger
from fedpact.owner.acceptance import accept, awarded_at
from fedpact.owner.files import PublisherFile, read_file
from fedpact.processes import child_process

OWNERS, ROUNDS = 3, 7
SCENARIO = f"""
publisher = {{ name = "Harbour", purpose = "A benchmark.", baseline = "none" }}

[privacy]
clients = {OWNERS}
pool_scale = 1
loss_floor = 1
noise_weight = 1
tiers = [{{ name = "t", epsilon = 5 }}]

[training]
dataset = "fashion-mnist"
samples_per_owner = 1000
rounds = {ROUNDS}
tune = false
warm_start = false
"""
# The same model, data and number of steps, without privacy, audits or a ledger.
FEDAVG = f"""
from pathlib import Path
import numpy as np, torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
server = ServerApp()
client = ClientApp()
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))

@server.main()
def main(grid, context):
    mark = lambda number, _: Path(context.run_config["deployment"], f"round {{number}}").touch()
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes={OWNERS}, min_available_nodes={OWNERS})
    strategy.start(grid, ArrayRecord(model.state_dict()), {ROUNDS}, evaluate_fn=mark)

@client.train()
def train(message, context):
    data = np.load(Path(context.node_config["owner"]) / "data.npz")
    x, y = torch.tensor(data["features"]) / 255, torch.tensor(data["labels"]).long()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    for rows in torch.randint(1000, (10, 50)):
        model.zero_grad()
        torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        for parameter in model.parameters():
            parameter.data -= 0.3 * parameter.grad
    content = {{"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord({{"num-examples": 1000}})}}
    return Message(RecordDict(content), reply_to=message)
"""


def deployed(root):
    (root / "s.toml").write_text(SCENARIO)
    port, rows = free_port(), load_named("fashion-mnist").owners
    os.environ["FEDPACT_HOME"] = str(root / "home")
    offer = fedpact.offer(root / "s.toml", root / "offer")
    for place, folder in enumerate(offer.owners.values()):
        part = rows.take(slice(1000 * place, 1000 * place + 1000))
        np.savez(folder / "data.npz", features=part.features, labels=part.labels)
        with mock.patch.dict(os.environ, home_of(folder)):
            shutil.copy(fedpact.bid(folder, data=folder / "data.npz", rows=1000).file, offer.bids)
    awarded = fedpact.deploy(root / "s.toml", root / "fed", address=f"127.0.0.1:{port}", bids=offer.bids)
    for name, path in awarded.owners.items():
        folder = shutil.copytree(path.parent, offer.owners[name], dirs_exist_ok=True)
        accept(awarded_at(folder, Home(folder.with_suffix(".home"))))
    return port, offer.owners


def home_of(folder):
    """The environment of that folder's owner."""
    return {"FEDPACT_HOME": str(folder.with_suffix(".home"))}


def seconds_a_round(finished):
    """From the end of the first round to the end of the last."""
    marks, deadline = [], time.monotonic() + 600
    for number in (1, ROUNDS):
        while finished() < number:
            if time.monotonic() > deadline:
                sys.exit("The run did not finish.")
            time.sleep(0.1)
        marks.append(time.monotonic())
    return (marks[1] - marks[0]) / (ROUNDS - 1)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def stock(root):
    """Seconds a round of FedAvg, and of fedpact's app, when Flower's own programs run them."""
    port, owners = deployed(root)
    kept, address = root / "fed/publisher", f"127.0.0.1:{port}"
    environment = os.environ | {"FLWR_HOME": str(root)}
    certificate = kept / "publisher.crt"
    (root / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{address}"\nroot-certificates = "{certificate}"\n'
    )
    write_app(root / "fedavg")
    (root / "fedavg/fedpact_app.py").write_text(FEDAVG)

    def flwr(*words):
        subprocess.run(["flwr", *words], env=environment, check=True, stdout=subprocess.DEVNULL)

    with ExitStack() as stack:
        words = [
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--enable-supernode-auth",
            "--ssl-keyfile",
            kept / "publisher.key",
        ]
        words += ["--ssl-certfile", certificate, "--ssl-ca-certfile", certificate]
        stack.enter_context(child_process("flower-superlink", words, root / "log", environment))
        while not listens(port):
            time.sleep(0.1)
        for name, key in read_file(kept / "publisher.toml", PublisherFile).keys.items():
            (root / "key.pub").write_text(key)
            flwr("supernode", "register", root / "key.pub")
            words = ["--superlink", address, "--root-certificates", certificate, "--host", "127.0.0.1"]
            words += ["--port", free_port(), "--node-config", f'owner="{owners[name]}"']
            words += ["--auth-supernode-private-key", owners[name].with_suffix(".home") / "identity/node.key"]
            own = environment | home_of(owners[name])
            stack.enter_context(child_process("flower-supernode", words, root / "log", own))
        config = f'scenario="{root / "s.toml"}" deployment="{root / "fed"}"'
        flwr("run", root / "fedavg", "--run-config", config)
        theirs = seconds_a_round(lambda: len(list((root / "fed").glob("round *"))) - 1)
        flwr("run", root / "fed/app", "--run-config", config)
        ours = seconds_a_round(lambda: len(Ledger(root / "fed/run").read().rounds))
    return theirs, ours


def resident(root):
    with ExitStack() as stack:
        for path in deployed(root)[1].values():
            words = ["join", path, "--accept", "--no-noise"]
            stack.enter_context(child_process("fedpact", words, root / "log", home_of(path)))
        stack.enter_context(child_process("fedpact", ["serve", root / "s.toml", root / "fed"], root / "log"))
        return seconds_a_round(lambda: len(Ledger(root / "fed/run").read().rounds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        served = resident(Path(folder))
    print(f"serve and join: {served:.2f} s a round. Load {os.getloadavg()[0]:.1f}.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        fedavg, app = stock(Path(folder))
    print(f"Flower's own programs: FedAvg {fedavg:.1f} s, fedpact's app {app:.1f} s. Load {os.getloadavg()[0]:.1f}.")
    print(f"As a share of FedAvg's round: serve and join {served / fedavg:.3f}, the app {app / fedavg:.2f}.")
