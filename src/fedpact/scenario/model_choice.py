"""What is trained on a table, where the scenario leaves that open."""

from fedpact.algorithms.boosting.own_model import own_model_of
from fedpact.data.encoder import Encoder
from fedpact.federation.task import TaskSpec

_ENOUGH_TO_RULE_OUT_TREES = 5000  # persons. With fewer, the owners' rows often show what the publisher's do not.
_ENOUGH_EVENTS = 100  # in the publisher's rows. Few events leave trees little but noise to find.


def is_table(encoder: Encoder) -> bool:
    """Whether the inputs are columns, with at most the words of a text beside them."""
    return bool(encoder.columns) and (encoder.extractor is None or encoder.extractor.kind == "words")


def regression_does_better(spec: TaskSpec) -> bool:
    """Trees have a linear term too. They lose only if nothing can be split, or many rows show that no split helps.

    For survival they also lose unless events are known to be many.
    """
    columns = spec.dataset.encoder.columns
    if columns and all(column.text for column in columns):
        return True
    if spec.start and spec.start.saved.terms:
        return False
    if spec.dataset.encoder.follow_up and (spec.dataset.publisher.labels > 0).sum() < _ENOUGH_EVENTS:
        return True
    return spec.dataset.publisher.person_count >= _ENOUGH_TO_RULE_OUT_TREES and not own_model_of(spec).ensemble.terms
