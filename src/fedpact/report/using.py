"""What was written for a model's use elsewhere."""

from fedpact.exports.results import Export, Predictions
from fedpact.report.document import Document, ReportSection, ReportTable


def predictions_document(result: Predictions) -> Document:
    """How many rows were scored, and the columns of the file."""
    columns = ", ".join((*result.kept, *result.answers[:10])) + ", ..." * (len(result.answers) > 10)
    return Document("", [f"Rows scored: {result.rows:,}. Each has its number, and {columns}."], [])


def export_document(result: Export) -> Document:
    """What each input takes, and what comes out."""
    inputs = ReportTable(["input", "type", "takes"], [[i.name, i.type, i.takes] for i in result.inputs], 3)
    order = f" The probabilities are of {', '.join(map(str, result.classes))}." * bool(result.classes)
    words = f"Give each input one value for each row. The model gives {' and '.join(result.outputs)}.{order}"
    words += f" Its card is {result.model_card}." * bool(result.model_card)
    return Document("", [words], [ReportSection("Inputs", [inputs])])
