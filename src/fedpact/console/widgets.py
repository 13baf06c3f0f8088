"""What a console's page has beyond a report's, as finished markup that a document can hold as a block."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from fedpact.console.wording import for_console
from fedpact.report.document import Block, Chart, Document, Panels, Sliders
from fedpact.report.html import templates
from fedpact.report.rewording import reworded

_drawing = threading.Lock()  # Matplotlib's settings are global


@dataclass(frozen=True)
class Shortcut:
    """A link to a `path` of the console, with some words about it."""

    path: str
    title: str
    about: Sequence[str] = ()


def widget(name: str, *arguments: object, template: str = "console/widgets.html") -> Markup:
    """What the macro of that `name` gives."""
    return Markup(getattr(templates().get_template(template).module, name)(*arguments))


def finished(document: Document) -> Document:
    """In the console's words, and with its charts drawn and its what-ifs planned, so that a process can send it."""

    def drawn(block: Block) -> Block:
        if not isinstance(block, Chart | Panels | Sliders):
            return block
        with _drawing:
            return widget("shown", block, template="report/blocks.html")

    document = reworded(document, for_console)
    return replace(document, sections=[replace(one, blocks=list(map(drawn, one.blocks))) for one in document.sections])
