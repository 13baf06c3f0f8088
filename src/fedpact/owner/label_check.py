"""Notice labels from which a model would learn nothing, or the opposite."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fedpact.data.dataset import Examples
from fedpact.data.dictionary import Dictionary
from fedpact.data.label_trends import Trend, run_against
from fedpact.owner.findings import FileFinding, Severity
from fedpact.targets import Classes

_FEWEST = 10  # persons
_UNLIKELY = 1e-3
_LOPSIDED = 0.35  # the share of the rarer of two classes


def label_findings(rows: Examples, dictionary: Dictionary, trends: Sequence[Trend]) -> Iterator[FileFinding]:
    """Whether the labels are all alike, or seem reversed."""
    target, column = dictionary.encoder.target, dictionary.label_column

    def found(severity: Severity, words: str) -> FileFinding:
        return FileFinding(severity=severity, kind="labels", column=column, message=f"{column}: {words}")

    if rows.person_count < _FEWEST or not dictionary.encoder.has_label:
        return
    if follow_up := dictionary.encoder.follow_up:  # its events are held to what two classes are
        rows, events = replace(rows, labels=target.outcomes(rows.labels)), follow_up.share or 0.5
        target = Classes((follow_up.not_seen, follow_up.seen), (1 - events, events))
    if (rows.labels == rows.labels[0]).all():
        which, chance = "the same label", 0.0
        if isinstance(target, Classes):
            place = int(rows.labels[0])
            which, chance = f"the label {target.names[place]!r}", target.shares[place] ** rows.person_count
        words = f"all {len(rows):,} usable rows have {which}. See whether your export filtered rows, or filled it in."
        yield found("doubt" if chance < _UNLIKELY else "note", words)
        return
    against = run_against(rows, trends) if target.one_per_row else None
    two = isinstance(target, Classes) and target.width == 2
    if two:
        mend = f"If {target.names[0]!r} and {target.names[1]!r} mean the opposite in your file, swap them."
    else:
        mend = "If your scale runs the other way, turn it round."
    if against:
        yield found("doubt", f"your labels seem reversed. They fall where the publisher's rise. {mend}")
    elif against is None and two and (theirs := min(target.shares)) < _LOPSIDED:
        rare = int(np.argmin(target.shares))
        if (share := float((rows.labels == rare).mean())) > 1 - _LOPSIDED:
            seen = f"{share:.0%} of your rows are {target.names[rare]!r}, and {theirs:.0%} of the publisher's"
            yield found("note", f"{seen}, so your labels may be reversed. {mend}")
