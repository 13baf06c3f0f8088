"""An encoder's scaling as a part of a query, where private sums have settled it."""

import numpy as np

from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Arrays, Query, UnfitError
from fedpact.models.metadata import ModelMetadata

_SETTLED = ("centre", "scale", "class_shares", "label_centre", "label_scale")
"""The fields of an `Encoder` that the sums settle."""


def scaling_arrays(encoder: Encoder) -> Arrays:
    """Its scaling, for a query."""
    return {key: np.array(getattr(encoder, key), dtype=np.float64) for key in _SETTLED}


def encoder_at(metadata: ModelMetadata, query: Query) -> Encoder:
    """The metadata's encoder with the query's scaling, if it has one. Any is safe, as each row is scaled alone."""
    if "centre" not in query.arrays:
        return metadata.encoder
    scaling = {key: query.array(key, *like.shape) for key, like in scaling_arrays(metadata.encoder).items()}
    if any((scaling[key] <= 0).any() for key in ("scale", "class_shares", "label_scale")):
        raise UnfitError("its scaling does not fit the model")
    fields = {key: tuple(map(float, values)) if values.ndim else float(values) for key, values in scaling.items()}
    return metadata.encoder.model_copy(update=fields)
