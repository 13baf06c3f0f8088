"""The ways of joining owners' answers that `privacy.aggregation` can name."""

from fedpact.federation.aggregators.base import Aggregator
from fedpact.federation.aggregators.exact import ExactAggregator
from fedpact.federation.aggregators.local import LocalAggregator
from fedpact.federation.aggregators.secure import SecureAggregator
from fedpact.federation.allowance import Allowance

AGGREGATORS: dict[str, type[Aggregator]] = {"local": LocalAggregator, "secure": SecureAggregator}


def aggregator_for(allowance: Allowance) -> Aggregator:
    """The one that the contract names. A secure sum with no noise has rules of its own."""
    settings = allowance.settings
    return (ExactAggregator if settings.is_exact else AGGREGATORS[settings.aggregation])(allowance)
