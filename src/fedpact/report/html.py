"""A document as one HTML file that loads nothing from elsewhere."""

import base64
import hashlib
import io
import json
import warnings
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedpact.files import Location, write_whole
from fedpact.names import visible
from fedpact.report.charts import STYLE
from fedpact.report.document import Chart, Command, Document, Folded, Panels, ReportTable, Sliders

if TYPE_CHECKING:
    import jinja2


def render_chart(chart: Chart, kind: str = "svg") -> bytes:
    """The bytes of an image in Matplotlib's format `kind`. It carries no date, so that it is the same every time."""
    import matplotlib  # slow to load
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure = Figure(figsize=(chart.width, chart.height), layout="constrained")
        chart.draw(figure.add_subplot())
        image = io.BytesIO()
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        figure.savefig(image, format=kind, dpi=200, metadata=undated.get(kind))
    return image.getvalue()


def render(document: Document) -> str:
    """The page's HTML, with all text escaped and the charts embedded as SVG."""
    return visible(templates().get_template("report/page.html").render(document=document))


@cache
def templates() -> "jinja2.Environment":
    """They are named by their paths in the package, and escape all text."""
    import jinja2  # slow to load

    loader = jinja2.PackageLoader("fedpact", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.tests["table"] = lambda block: isinstance(block, ReportTable)
    environment.tests["folded"] = lambda block: isinstance(block, Folded)
    environment.tests["command"] = lambda block: isinstance(block, Command)
    environment.tests["sliders"] = lambda block: isinstance(block, Sliders)
    environment.tests["panels"] = lambda block: isinstance(block, Panels)
    environment.filters["svg"] = lambda chart: render_chart(chart).decode()
    environment.filters["base64"] = lambda svg: base64.b64encode(visible(svg).encode()).decode()
    environment.policies["json.dumps_function"] = _visible_json
    script = files(__package__).joinpath("sliders.js").read_text(encoding="utf-8")
    # The page's policy lets this one script run, by its hash, and no other.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"script": script, "script_hash": script_hash}
    return environment


def _visible_json(value: object, **options: Any) -> str:
    """The sliders' script would turn JSON's own escapes back into control characters."""
    text = json.dumps(value, ensure_ascii=False, **options)
    return visible(text, lambda character: json.dumps(visible(character))[1:-1])


def save_page(document: Document, path: Location | None) -> None:
    """Write `document` as HTML in UTF-8, if there is a `path`. The file appears whole or not at all."""
    if path is not None:
        write_whole(Path(path), render(document).encode())
