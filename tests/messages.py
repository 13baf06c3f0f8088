"""Requests as a publisher who keeps to no protocol could write them."""

import numpy as np

from fedpact.federation.statistic import Query
from fedpact.flower.messages import Request, SumTerms, terms_of


def request_to(client, number=1, attempt=0, query="update", model=None, shared=None, arrays=None, **terms):
    """By default for an update of the linear model of the digits, at zero."""
    agreed = terms_of(client.engagement.name, client.engagement.samples, client.engagement.rule)
    arrays = {"parameters": np.zeros(650, np.float32) if model is None else model} if arrays is None else arrays
    return Request(number, attempt, agreed | terms, Query(query, arrays), 0, shared)


def ask_alone(client, number=1, **changes):
    return client.answer(request_to(client, number, **changes).pack("nonce"))


def ask_sum(client, cohort="ABCD", number=1, colluders=1, bits=32, **changes):
    return ask_alone(client, number, shared=SumTerms(cohort=list(cohort), colluders=colluders, bits=bits), **changes)


def values(reply):
    return reply["arrays"]["values"].numpy()
