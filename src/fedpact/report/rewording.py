"""The library names a public function as `join()`, an argument as `data=`, and a switch as `anyway=True`, with the
backticks. Each front end puts its own words in their place.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from fedpact.report.document import Block, Document, Folded, Outcomes, Sliders

PYTHON_NAME = re.compile(r"`(?P<function>[a-z_]+)\(\)`|`(?P<argument>[a-z_]+)=(?:True)?`")
# Messages quote what a user wrote. An apostrophe follows a letter, so it opens no quotation.
QUOTED = r"""(?<![^\s(\[])(?:'[^'\n]*'|"[^"\n]*")(?!\w)"""


def reworded(document: Document, reword: Callable[[str], str]) -> Document:
    """`document` with each sentence as `reword` gives it. Tables hold users' names, and stay as they are."""

    def outcomes(found: Outcomes) -> Outcomes:
        return replace(found, sentences=[list(map(reword, row)) for row in found.sentences])

    def changed(block: Block) -> Block:
        if isinstance(block, Folded):
            return Folded(reword(block.summary), list(map(reword, block.details)))
        if isinstance(sliders := block, Sliders):
            return replace(sliders, outcomes=lambda: outcomes(sliders.outcomes()))
        return reword(block) if type(block) is str else block  # markup is a kind of str, and is finished

    return replace(
        document,
        answer=list(map(reword, document.answer)),
        sections=[
            replace(section, title=reword(section.title), blocks=list(map(changed, section.blocks)))
            for section in document.sections
        ],
        notes=list(map(reword, document.notes)),
    )
