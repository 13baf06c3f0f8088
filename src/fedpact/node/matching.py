"""Which data set answers an offer. That follows from names of columns, and never from a row."""

from fedpact.errors import InputError, suggest
from fedpact.home import Home
from fedpact.offers.records import OfferTerms
from fedpact.owner.data_sets import DataSet, data_sets, headers
from fedpact.tables.reading import has_columns


def asked_columns(terms: OfferTerms) -> list[str]:
    """All that would be read. The dictionary's entries are only words about them, so they do not count."""
    encoder = terms.dictionary.encoder
    names = [column.name for column in encoder.columns or ()]
    others = (terms.dictionary.label_column, encoder.target.time_column, terms.training.person_column)
    return list(dict.fromkeys([*names, *(name for name in others if name is not None)]))


def fitting_sets(home: Home, terms: OfferTerms) -> list[DataSet]:
    """The tables that have every column of the offer.

    Their headers are not looked for by the offer's names. A publisher could name a cell's content, and so learn
    whether a row has it. It raises if one is out of reach, as other people's rows could answer in its place.
    """
    known = data_sets(home).values() if terms.dictionary.encoder.columns else ()
    return [each for each in known if (names := headers(each)) and has_columns(asked_columns(terms), names)]


def chosen_set(home: Home, terms: OfferTerms, name: str | None) -> DataSet:
    """The one that the owner names, or else the only one that can be meant."""
    known = data_sets(home)
    if not known:
        raise InputError("Your node has no data set. Give one to `node()` as `data=`.")
    if name is not None:
        if name not in known:
            raise InputError(f"You have no data set {name!r}. {suggest(name, known)}")
        return known[name]
    if len(found := list(known.values()) if len(known) == 1 else fitting_sets(home, terms)) == 1:
        return found[0]
    count = "Several" if found else "None"
    names = ", ".join(each.name for each in found or known.values())
    raise InputError(f"{count} of your data sets have the offer's columns. Give `data_set=` one of: {names}.")
