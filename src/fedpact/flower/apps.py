"""The ServerApp and the ClientApp of a deployment's `app` folder, for a Flower installation that you run yourself."""

from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedpact.basics import silent
from fedpact.flower.client import Client, log
from fedpact.flower.messages import pack_note
from fedpact.scenario import load

server, client = ServerApp(), ClientApp()


@server.main()
def _serve(grid: Grid, context: Context) -> None:
    # Flower starts an owner's process anew for each message, so owners are spared these imports.
    from fedpact.flower.deployment import RUN
    from fedpact.flower.engines import on_grid, roster_keys
    from fedpact.flower.strategy import Nodes, RoundLimits
    from fedpact.report.run import write_report
    from fedpact.running.runner import carry_out, prepare_run

    config = context.run_config
    folder, limits = Path(str(config["deployment"])), RoundLimits(float(config["timeout"]), float(config["quorum"]))
    training_run = prepare_run(load(str(config["scenario"])), folder / RUN, silent)
    nodes = Nodes(grid, training_run, roster_keys(training_run, folder)[1], limits, lambda: None)
    carry_out(training_run, folder / RUN, on_grid(nodes, folder / RUN), silent, write_report)


@client.train()
@client.query()
def _answer(message: Message, context: Context) -> Message:
    try:
        return Client(Path(str(context.node_config["owner"]))).reply(message)
    except Exception:
        log.exception("The owner's file cannot be used.")  # Flower would send the error's text to the publisher
        return Message(pack_note("failure", ""), reply_to=message)
