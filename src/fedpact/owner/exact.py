"""What an owner should know of its own file before it gives exact sums."""

from collections.abc import Iterator

import numpy as np

from fedpact.contract import StudyTerms
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.owner.findings import FileFinding
from fedpact.studies.formula import parse_formula
from fedpact.studies.variables import Variables


def exact_findings(terms: StudyTerms, encoder: Encoder, rows: Examples, most_samples: int) -> Iterator[FileFinding]:
    """A column can be a term for the site under another name, and only the rows show that."""
    variables, inputs = Variables(encoder), parse_formula(terms.formula).inputs if terms.formula else []
    for variable in dict.fromkeys(variables[name] for name in (*(f.column for f in inputs), terms.by) if name):
        values = variable.values(rows.features)
        if len(np.unique(values[~np.isnan(values)])) == 1:
            words = (
                f"The column {variable.name} has one value in all of your rows. If no other owner has that value, the "
                "exact sums show your own figures, as a term for the site would."
            )
            yield FileFinding(severity="doubt", kind="terms", column=variable.name, message=words)
    if len(rows) > most_samples:
        words = (
            f"Your file has {len(rows):,} rows, and the offer is for at most {most_samples:,}. The rest are left out "
            "at random, so the result is not that of all rows pooled."
        )
        yield FileFinding(severity="note", kind="terms", message=words)
