"""The ServerApp and the ClientApp of a deployment's `app` folder, for a Flower installation that you run yourself."""

import logging
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedpact.flower.client import Client
from fedpact.flower.messages import pack_note
from fedpact.home import Home
from fedpact.owner.acceptance import awarded_at
from fedpact.scenario import load

server, client = ServerApp(), ClientApp()
log = logging.getLogger("fedpact")


@server.main()
def _serve(grid: Grid, context: Context) -> None:
    # Flower starts an owner's process anew for each message, so owners are spared these imports.
    from fedpact.flower.channels import GridChannel
    from fedpact.flower.engines import deployed_runner, on_grid, roster_keys
    from fedpact.flower.grid import Nodes, RoundLimits
    from fedpact.report.run import write_report

    config = context.run_config
    folder, limits = Path(str(config["deployment"])), RoundLimits(float(config["timeout"]), float(config["quorum"]))
    runner = deployed_runner(load(str(config["scenario"])), folder, Home.current())
    limits = limits.as_promised(runner.job.scenario.publisher)
    nodes = Nodes(GridChannel(grid), runner.contract, roster_keys(runner, folder), limits, lambda: None, runner.folder)
    runner.carry_out(on_grid(nodes, runner, Home.current()), write_report)


@client.train()
@client.query()
def _answer(message: Message, context: Context) -> Message:
    try:
        return Client(awarded_at(Path(str(context.node_config["owner"])), Home.current())).reply(message)
    except Exception:
        log.exception("The owner's contract cannot be used.")  # Flower would send the error's text to the publisher
        return Message(pack_note("failure", ""), reply_to=message)
