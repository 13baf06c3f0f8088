"""Linear regression on Flower. Only the lines that name Paid are fedpact's."""

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from fedpact.flower import Paid

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid, context):
    config = context.run_config
    strategy = FedAvg(fraction_evaluate=0)
    strategy = Paid(strategy, config["scenario"], config["out"])
    strategy.start(grid, ArrayRecord([np.zeros(3)]), num_rounds=config["rounds"])


@client.train()
def train(message, context):
    features = np.random.default_rng(context.node_id).normal(size=(100, 3))
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    weights = weights - 0.8 * features.T @ (features @ weights - features @ [1, 2, 3]) / len(features)
    content = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": len(features)})}
    return Message(RecordDict(content), reply_to=message)
