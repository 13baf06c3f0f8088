"""Whether the parts of a publisher's model fit each other. They are checked before any row is read.

A part of the wrong size may fail on just some rows, such as those of a class that has no weight. That failure would
tell the publisher, with no noise, that such a row is there.
"""

import math
from collections.abc import Iterator, Mapping

from fedpact.data.encoder import Encoder
from fedpact.data.whitening import Whitening
from fedpact.forecast.appraisal import AppraisalQuery
from fedpact.models.builtin import BOOSTED_KINDS, MODELS
from fedpact.models.metadata import ModelMetadata
from fedpact.tables import column_key


def encoder_problems(encoder: Encoder, where: str) -> Iterator[str]:
    """`where` names what holds it, at the start of a sentence."""
    inputs, columns, target = math.prod(encoder.shape), encoder.columns, encoder.target
    shares, weights = encoder.class_shares, encoder.class_weights
    fits = {
        "shape": all(size > 0 for size in encoder.shape),
        "columns": columns is None
        or (
            sum(column.width for column in columns) == inputs
            and all(column.text == 0 or (column.text > 0 and column.categories is None) for column in columns)
        ),
        "centre": encoder.centre is None or len(encoder.centre) == inputs,
        "scale": len(encoder.scale) in (1, inputs) and all(scale > 0 for scale in encoder.scale),
        "class_shares": len(shares) == len(target.names) and all(0 < share <= 1 for share in shares),
        "class_weights": not weights or (len(weights) == len(encoder.classes) and not encoder.tags),
        "label_scale": encoder.label_scale > 0,
        "follow_up": encoder.follow_up is None or _follows_up(encoder),
        "whitening": encoder.whitening is None or _whitens(encoder.whitening, inputs),
    }
    return _misfits(fits, where)


def appraisal_problems(query: AppraisalQuery) -> Iterator[str]:
    """Its regression must take what its encoder gives."""
    inputs, outputs = math.prod(query.encoder.shape), query.encoder.outputs
    fits = {
        "slopes": len(query.slopes) == outputs and all(len(slopes) == inputs for slopes in query.slopes),
        "biases": len(query.biases) == outputs,
        "whitening": _whitens(query.whitening, inputs),
        "cells": query.cells_fit,
    }
    yield from encoder_problems(query.encoder, "The appraisal")
    yield from _misfits(fits, "The appraisal")


def metadata_problems(metadata: ModelMetadata, offered: Encoder, where: str) -> Iterator[str]:
    """A model must also read a file as the `offered` encoder does."""
    # A study's ranges are part of its terms.
    if not (metadata.encoder.reads_like(offered) if offered.has_label else metadata.encoder == offered):
        yield f"{where} takes other columns or classes than the offer named."
    builtin, kinds = metadata.builtin, BOOSTED_KINDS if metadata.is_ensemble else MODELS
    fits = {
        "metric": metadata.metric in metadata.encoder.target.metrics or not metadata.encoder.has_label,
        "builtin": builtin is None or (builtin.kind in kinds and min(builtin.hidden, *builtin.channels) > 0),
        "scaling": metadata.scaling is None or len(metadata.scaling.offsets) == metadata.encoder.outputs,
        "power": metadata.power is None or (not metadata.encoder.target.names and metadata.encoder.label_centre > 0),
        "blend": metadata.blend is None or len(metadata.blend.shifts) == metadata.encoder.outputs,
        "own": (metadata.own is not None) == bool(metadata.blend and metadata.blend.share < 1)
        and not (metadata.own and metadata.own.blend),
    }
    yield from metadata_problems(metadata.own, offered, where) if metadata.own and fits["own"] else ()
    yield from encoder_problems(metadata.encoder, where)
    yield from _misfits(fits, where)


def _follows_up(encoder: Encoder) -> bool:
    """A time is read from a table, and is none of its inputs."""
    inputs = {column_key(column.name) for column in encoder.columns or ()}
    has_other_label = encoder.classes or encoder.tags or encoder.label_centre or not encoder.has_label
    return bool(inputs) and column_key(encoder.target.time_column or "") not in inputs and not has_other_label


def _whitens(whitening: Whitening, inputs: int) -> bool:
    directions = whitening.directions
    return len(directions) == len(whitening.shrink) and all(len(direction) == inputs for direction in directions)


def _misfits(fits: Mapping[str, bool], where: str) -> Iterator[str]:
    return (f"{where} has a value for {key} that does not fit the rest of it." for key in fits if not fits[key])
