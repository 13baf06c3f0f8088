"""The ways of joining owners' answers that `privacy.aggregation` can name."""

from fedpact.federation.aggregators.base import Aggregator
from fedpact.federation.aggregators.local import LocalAggregator
from fedpact.federation.aggregators.secure import SecureAggregator

AGGREGATORS: dict[str, type[Aggregator]] = {"local": LocalAggregator, "secure": SecureAggregator}
