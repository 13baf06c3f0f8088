"""A Flower grid in memory."""

from types import SimpleNamespace

import fedpact.flower  # noqa: F401  It switches Flower's telemetry off, so it comes first.

# isort: split
from flwr.cli.config_utils import load_and_validate as load_and_validate
from flwr.supercore.task_identity import TaskIdentity


class Grid:
    """`nodes` has each node's name, public key and the function that answers for it."""

    def __init__(self, nodes):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.nodes, self.replies = dict(enumerate(nodes, 10)), {}

    def get_node_ids(self):
        return list(self.nodes)

    def get_nodes(self):
        return [
            SimpleNamespace(node_id=node, name=name, public_key=key, registered_at=node, last_activated_at="")
            for node, (name, key, _) in self.nodes.items()
        ]

    def send_and_receive(self, messages, timeout=None):
        return [self.nodes[message.metadata.dst_node_id][2](message) for message in messages]

    def push_messages(self, messages):
        self.replies[messages[0].object_id] = self.send_and_receive(messages)
        return [messages[0].object_id]

    def pull_messages(self, ids):
        return self.replies.pop(ids[-1], [])
