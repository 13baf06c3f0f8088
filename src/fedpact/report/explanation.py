"""An explanation of a model, as a document of its own and as sections of a run's and an owner's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedpact.explaining.performance import FEWEST_IN_A_GROUP
from fedpact.explaining.results import ColumnCurve, Explanation, GroupScore, Performance, RowReasons
from fedpact.report import drawing
from fedpact.report.charts import BLUE, GREY, ORANGE
from fedpact.report.document import Block, Document, Panels, ReportSection, ReportTable
from fedpact.report.formatting import METRICS, listing, measure, number, percent, scored
from fedpact.scores import Z90

_MOST_LISTED = 20
_OTHER_SCORES = {
    "recall": "recall of the rarest class",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}
_SCALES = {
    "log odds": "the log odds of “{}”",
    "logit": "the logit of “{}”, less the mean of all classes' logits",
    "logarithm": "the natural logarithm of the prediction",
    "number": "the prediction",
}


def explanation_document(found: Explanation) -> Document:
    """The reasons and the groups come first where they were asked for."""
    answer = []
    if (reasons := found.reasons) and reasons.row:
        answer.append(_row_words(reasons))
    if mattering := [column.name for column in found.columns[:3] if column.effect > 0]:
        answer.append(f"What matters most to the model is {listing(mattering)}.")
    rows = f"your {found.rows:,} rows" if found.given else f"{found.rows:,} test rows"
    if found.performance:
        answer.append(f"On {rows} it has {measure(found.metric, found.performance.scores[found.metric])}.")
        answer += ["That flatters it, if it was trained on any of them."] * found.given
    elif found.columns:
        answer.append(f"That is on {rows}. They have no labels, so there are no scores.")
    answer.append("No owner was asked anything, so this cost no ε.")
    asked = [*(_reasons(reasons) if reasons and reasons.row else ()), *_groups(found)]
    return Document("Why the model answers as it does", answer, [*asked, *_sections(found)])


def explanation_sections(found: Explanation | None) -> list[ReportSection]:
    """For a run's page."""
    sections = _sections(found) if found else ()
    return [replace(section, in_terminal=False, folded=place > 0) for place, section in enumerate(sections)]


def _sections(found: Explanation) -> Iterator[ReportSection]:
    yield from _columns(found)
    yield from _curves(found)
    yield from _change(found)
    if found.reasons and not found.reasons.row:
        yield from _reasons(found.reasons)
    if found.performance:
        yield ReportSection("How well the model is calibrated", calibration_blocks(found.performance))


def _answer(value: float, is_probability: bool) -> str:
    return percent(value) if is_probability else number(value)


def _distance(value: float, is_probability: bool) -> str:
    return f"{100 * value:.1f}" if is_probability else number(value, 3)


def _tick(is_probability: bool) -> drawing.Written:
    def written(value: float) -> str:
        if is_probability:
            return f"{100 * value:z.4g}%"
        size, suffix = next((one for one in ((1e9, "bn"), (1e6, "M"), (1e3, "k")) if abs(value) >= one[0]), (1, ""))
        return f"{value / size:z.4g}{suffix}"

    return written


def _columns(found: Explanation) -> Iterator[ReportSection]:
    if not found.columns:
        return
    shown, first = found.columns[:_MOST_LISTED], found.columns[0]
    other = ["Publisher's own model"] * (first.own is not None) + ["Joint model"] * (first.joint is not None)
    rows = [
        [c.name, *(_distance(one, bool(found.of)) for one in (c.effect, c.own, c.joint) if one is not None)]
        for c in shown
    ]
    moved = "By how many points the probability" if found.of else "How far the prediction"
    words = (
        f"{moved} moves on average, when a row is given another row's value in that column. This is what the model "
        "uses, and no proof of a cause. Columns that say the same share their effect."
    )
    if hidden := len(found.columns) - len(shown):
        words += f" {hidden:,} more matter less."
    yield ReportSection("Which columns matter", [ReportTable(["Column", "This model", *other], rows), words])


def _lines(curve: ColumnCurve) -> drawing.Series:
    lines = {GREY: curve.own, ORANGE: curve.joint, BLUE: curve.answers}
    return {colour: line for colour, line in lines.items() if line}


def _curves(found: Explanation) -> Iterator[ReportSection]:
    curves = {column.name: column.curve for column in found.columns if column.curve}
    if not curves:
        return
    answers = [answer for curve in curves.values() for line in _lines(curve).values() for answer in line]
    span, tick, pictures = (min(answers), max(answers)), _tick(bool(found.of)), []
    for name, curve in curves.items():
        ends = sorted(zip(curve.answers, curve.labels, strict=True))
        low, high = (f"{_answer(answer, bool(found.of))} at {label}" for answer, label in (ends[0], ends[-1]))
        if curve.values:
            picture = drawing.curve(name, curve.values, curve.labels, _lines(curve), span, tick)
        else:
            picture = drawing.dots(name, curve.labels, _lines(curve), span, tick)
        pictures.append((f"{name}: from {low} to {high}", picture))
    what = f"probability of “{found.of}”" if found.of else "prediction"
    caption = f"The mean {what} if every row had that value. All are on one scale."
    if found.change:
        other = "grey is the publisher's own" if found.change.to == "saved" else "orange is the joint one"
        caption += f" Blue is this model, and {other}."
    yield ReportSection("A curve for each column", [Panels(caption, pictures)], in_terminal=False)


def _change(found: Explanation) -> Iterator[ReportSection]:
    if not (change := found.change):
        return
    declined, is_probability = change.to == "joint", bool(found.of)
    words = ["Nothing: the saved model is the publisher's own. The joint model was declined."] * declined
    moved = _distance(change.moved, is_probability) + " points" * is_probability
    decided = "" if change.decisions is None else f", and {percent(change.decisions)} of the rows get another class"
    words.append(
        f"From the publisher's own model to the {change.to} one, a row's "
        f"{'probability' if is_probability else 'prediction'} moves by {moved} on average{decided}."
    )
    if change.before is not None:
        before, after = (scored(found.metric, score) for score in (change.before, change.after))
        words[-1] += f" The {METRICS[found.metric]} goes from {before} to {after}."
    bent = {
        column.name: float(np.std(np.subtract(curve.answers, curve.own or curve.joint or curve.answers)))
        for column in found.columns
        if (curve := column.curve)
    }
    if most := [name for name in sorted(bent, key=lambda name: -bent[name])[:3] if bent[name] > change.moved / 20]:
        words.append(f"The curves differ most in shape for {listing(most)}.")
    yield ReportSection("What the federation changed", words)


def _row_words(found: RowReasons) -> str:
    answer = f"a probability of {percent(found.answer)} for “{found.of}”" if found.of else number(found.answer)
    words = f"{f'Row {found.row:,}' if found.row else 'This row is made up, and'} gets {answer}."
    for way, sign in (("raises", 1), ("lowers", -1)):
        if top := next((reason for reason in found.reasons if sign * reason.adds > 1e-9), None):
            words += f" What {way} that most is {top.column} = {top.value}."
    return words


def _reasons(found: RowReasons) -> Iterator[ReportSection]:
    shown, rest = found.reasons[:_MOST_LISTED], found.reasons[_MOST_LISTED:]
    largest = max(abs(found.score), abs(found.start), abs(shown[0].adds), 1e-9)
    decimals = max(0, 3 - int(np.floor(np.log10(largest)))) if found.scale == "number" else 3
    parts = [(reason.column, reason.value, reason.adds) for reason in shown]
    parts += [(f"{len(rest):,} other columns", "", sum(reason.adds for reason in rest))] * bool(rest)
    parts += [("Kept within the model's limits", "", found.limited)] * bool(found.limited)
    rows = [[name, value, f"{adds:+z,.{decimals}f}"] for name, value, adds in parts]
    start, total = ["A usual row", "", f"{found.start:z,.{decimals}f}"], ["Score", "", f"{found.score:z,.{decimals}f}"]
    words = f"The score is {_SCALES[found.scale].format(found.of)}. Each reason is that column's Shapley value."
    if (error := max(reason.error for reason in found.reasons)) > 1e-6 * largest:
        words += f" They are estimated, with a standard error of up to {number(error, 2)}, and still add up."
    blocks: list[Block] = [ReportTable(["Reason", "Value", "Adds"], [start, *rows], 2, total), words]
    if found.row:
        yield ReportSection(f"The reasons for row {found.row:,}", blocks)
    else:
        yield ReportSection("The reasons for one row's score", [_row_words(found), *blocks])


def scores_table(scores: dict[str, float]) -> ReportTable:
    """Every measure, by its name for people."""
    rows = [
        [
            (name := (METRICS | _OTHER_SCORES).get(key, key))[0].upper() + name[1:],
            number(value) if key in ("rmse", "mae") else scored(key, value),
        ]
        for key, value in scores.items()
    ]
    return ReportTable(["Measure", "Score"], rows)


def calibration_words(found: Performance) -> str:
    """What is predicted against what is so, in all and in bands."""
    is_probability = found.is_probability
    rows, predicted, observed, errors = np.array([(b.rows, b.predicted, b.observed, b.error) for b in found.bands]).T
    said, seen = (_answer(float(np.average(one, weights=rows)), is_probability) for one in (predicted, observed))
    if found.bands_of:
        words = f"It gives “{found.bands_of}” {said} on average, and {seen} of the rows have that."
    elif is_probability:
        words = f"It gives a row's likeliest class {said} on average, and that is right for {seen} of the rows."
    elif "c_index" in found.scores:
        words = f"It predicts {said} events for each unit of time, in the mean over the bands, and {seen} were seen."
    else:
        words = f"It predicts {said} on average, and the labels' mean is {seen}."
    gap, chance = (float(np.average(one, weights=rows)) for one in (abs(predicted - observed), errors))
    unit = " points" * is_probability
    return (
        f"{words} Among rows with like answers it is off by {_distance(gap, is_probability)}{unit} on average, where "
        f"chance alone would give about {_distance(chance * np.sqrt(2 / np.pi), is_probability)}."
    )


def calibration_blocks(found: Performance) -> list[Block]:
    """The words, and a picture of the bands."""
    low, high = (0, 1) if found.is_probability else (-np.inf, np.inf)
    points = [
        (b.predicted, b.observed, max(low, b.observed - Z90 * b.error), min(high, b.observed + Z90 * b.error))
        for b in found.bands
    ]
    picture = drawing.against_diagonal("Observed", points, BLUE, _tick(found.is_probability))
    caption = (
        f"{found.rows:,} rows in bands of like answers, with 90% intervals. A calibrated model is on the dashed line."
    )
    return [calibration_words(found), Panels(caption, [("Observed against predicted", picture)])]


def _groups(found: Explanation) -> Iterator[ReportSection]:
    if not found.groups:
        return
    metric, has_own = found.metric, any(group.own is not None for group in found.groups)

    def cells(group: GroupScore) -> list[str]:
        score = group.score
        return [
            group.name,
            f"{group.rows:,}",
            scored(metric, score.accuracy if score else None),
            f"{scored(metric, score.low)} to {scored(metric, score.high)}" if score else "–",
            *[scored(metric, group.own)] * has_own,
            *(_answer(value, bool(found.of)) for value in (group.predicted, group.observed)),
        ]

    name = METRICS[metric][0].upper() + METRICS[metric][1:]
    headers = [found.by or "", "Rows", name, "90% interval", *["Own model"] * has_own, "Predicted", "Observed"]
    mean = "events for each unit of time" if metric == "c_index" else "the mean label"
    words = f"The last two are {f'the share of “{found.of}”' if found.of else mean}."
    if not all(group.score for group in found.groups):
        words += f" A group has no score if it has under {FEWEST_IN_A_GROUP} rows, or nearly all have one label."
    yield ReportSection(f"Scores by {found.by}", [ReportTable(headers, list(map(cells, found.groups))), words])


def own_rows_sections(found: Performance | None) -> Iterator[ReportSection]:
    """For an owner's page."""
    if found:
        words = (
            f"These are for your {found.rows:,} rows, on some of which it has trained. They were worked out on your "
            "machine, and were not sent."
        )
        blocks = [scores_table(found.scores), words, *calibration_blocks(found)]
        yield ReportSection("How the model does on your rows", blocks)
