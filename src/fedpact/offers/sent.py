"""What owners are sent, in words for both sides. No ε covers the publisher's own rows, so it must know this."""

from collections.abc import Iterator

from fedpact.algorithms import algorithm_named
from fedpact.algorithms.boosting.growing import FEWEST_IN_A_LEAF
from fedpact.offers.records import OfferTerms


def sent_words(terms: OfferTerms) -> Iterator[str]:
    """First what comes with the offer, and then what comes once an owner has accepted."""
    training = terms.training
    if training.study:
        yield (
            "With the offer: the study's columns, with their ranges and categories. Those that the publisher has not "
            "stated come from its own rows."
        )
        yield (
            "In each round: the estimates so far, and the ranges and scales for the next sums. They are made from the "
            "owners' answers, and from the publisher's own rows if it has any. No noise covers those rows."
        )
        return
    if training.secure and training.secure.private_statistics:
        yield "With the offer: the columns, with the ranges and categories that the publisher has stated."
        yield "In each round: the model so far, which is made from the owners' noised answers alone."
        return
    appraisal = ". For the appraisal: a regression of those rows, and some columns' quartiles" * bool(terms.appraisal)
    yield (
        "With the offer: the categories, usual ranges, means and spreads of the publisher's rows, and how some "
        f"columns go with the label{appraisal}."
    )
    if terms.is_boosting:
        unit = "persons" if training.person_column else "rows"
        yield (
            "In each round: the model so far, which starts from the publisher's rows. It has a slope for each column, "
            "the columns' scaling and correlations, the edges that cut each column into ranges, and any trees. Each "
            f"leaf of a tree holds at least {FEWEST_IN_A_LEAF} of the publisher's {unit}."
        )
    elif algorithm_named(training.algorithm).is_gradient_descent:
        yield "In each round: the weights of the model so far, which may have been trained on the publisher's rows."
    else:
        yield f"In each round: what “{training.algorithm}” asks."
    yield "No noise covers what these tell of the publisher's rows. Where those are few, it can be much."
