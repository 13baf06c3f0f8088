"""The ways of joining updates that `privacy.aggregation` can name."""

# By reference, so that reading a scenario does not import PyTorch.
AGGREGATORS = {
    "local": "fedpact.federation.aggregators.local:LocalAggregator",
    "secure": "fedpact.federation.aggregators.secure:SecureAggregator",
}
