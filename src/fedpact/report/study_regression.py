"""A study's regression: its table, and its forest plot."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from fedpact.contract.study import Family
from fedpact.names import visible
from fedpact.report import charts
from fedpact.report.document import Block, Chart, ReportSection, ReportTable
from fedpact.report.formatting import listing
from fedpact.report.study_numbers import decimals_for, fixed, p_value, span
from fedpact.studies.design import INTERCEPT
from fedpact.studies.results import Coefficient, Fit, StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REGRESSIONS: dict[Family, str] = {
    "gaussian": "linear regression",
    "binomial": "logistic regression",
    "poisson": "Poisson regression",
    "hazards": "proportional hazards regression",
}
MEASURES: dict[Family, str] = {
    "gaussian": "difference",
    "binomial": "odds ratio",
    "poisson": "rate ratio",
    "hazards": "hazard ratio",
}
_BASELINES: dict[Family, str] = {"gaussian": "mean", "binomial": "odds", "poisson": "rate", "hazards": "hazard"}
_DECLINED = "not estimated"
_MOST_DRAWN = 40
_LARGEST_LOG = 700.0
_WIDEST_AXIS = 1e4  # one wild interval must not squeeze the others into a point


@dataclass(frozen=True)
class Effect:
    """A term on the scale on which people read it: as a ratio, but for a linear regression."""

    estimate: float
    low: float
    high: float
    decimals: int

    @property
    def cells(self) -> list[str]:
        """The estimate, and its interval."""
        return [fixed(self.estimate, self.decimals), span(self.low, self.high, self.decimals)]


def effect_of(term: Coefficient, family: Family) -> Effect | None:
    """None for a term that was declined."""
    if term.estimate is None or term.low is None or term.high is None:
        return None
    if family == "gaussian":
        return Effect(term.estimate, term.low, term.high, decimals_for(term.high - term.low or abs(term.estimate)))
    estimate, low, high = (math.exp(min(log, _LARGEST_LOG)) for log in (term.estimate, term.low, term.high))
    return Effect(estimate, low, high, max(decimals_for(high - low), decimals_for(low), 2 if low < 10 else 1))


def _label(term: Coefficient) -> str:
    return term.label or term.term


def regression_answer(study: StudyResult) -> Iterator[str]:
    """What was fitted, and how many terms got a number. No finding is picked out, as that would flatter chance."""
    if fit := study.fit:
        terms = [term for term in study.coefficients if term.term != INTERCEPT] or study.coefficients
        given = sum(term.estimate is not None for term in terms)
        found = f"{given:,} {MEASURES[fit.family]}{'s' * (given != 1)}" if given else "no estimate"
        declined = len(terms) - given
        rest = f" {declined:,} {'term' if declined == 1 else 'terms'} could not be estimated." * bool(declined)
        yield f"The {REGRESSIONS[fit.family]} “{fit.formula}” gives {found}.{rest}"


def regression_sections(study: StudyResult) -> Iterator[ReportSection]:
    """The table, how to read it, why any term has no number, and the plot."""
    if not (fit := study.fit):
        return
    rows, reasons = [], dict[str, list[str]]()
    for term in study.coefficients:
        name = f"Baseline {_BASELINES[fit.family]} (intercept)" if term.term == INTERCEPT else _label(term)
        if effect := effect_of(term, fit.family):
            noise = "–" if term.noise_share is None else f"{term.noise_share:.0%}"
            rows.append([name, *effect.cells, p_value(term.p_value), noise])
        else:
            rows.append([name, _DECLINED, "–", "–", "–"])
            reasons.setdefault(term.reason or "No reason is given.", []).append(f"“{name}”")
    columns, measure = 4 if study.exact else 5, MEASURES[fit.family].capitalize()
    headers = ["Term", measure, "95% interval", "p", "From noise"][:columns]
    blocks: list[Block] = [
        f"The formula is “{fit.formula}”." + f" The event is the outcome's value “{fit.event}”." * bool(fit.event),
        ReportTable(headers, [row[:columns] for row in rows], is_result=True),
        *(f"Not estimated: {listing(names, 12)}. {reason}" for reason, names in reasons.items()),
        " ".join([*_reading(study, fit), *rows_words(fit)]),
        *forest_plot(study),
    ]
    yield ReportSection(f"{measure}s", blocks)


def _reading(study: StudyResult, fit: Fit) -> Iterator[str]:
    names, is_linear = [term.term for term in study.coefficients], fit.family == "gaussian"
    yield f"Each {MEASURES[fit.family]} is adjusted for the other terms. That of a number is for one unit more of it."
    if any(" × " in _label(term) for term in study.coefficients):
        nested = "difference of differences" if is_linear else "ratio of ratios"
        yield f"A term with × is a {nested}, and each of its parts alone holds where the other is 0 or its reference."
    if INTERCEPT not in names and fit.family != "hazards":
        yield f"There is no intercept, so a category that is compared with none shows its own {_BASELINES[fit.family]}."
    if not study.exact:
        yield "“From noise” is the share of the variance that the privacy noise causes."


def rows_words(fit: Fit) -> Iterator[str]:
    """How many rows were used and left out, and how sure that is."""
    if fit.rows is None or fit.left_out is None:
        return
    about = "about " * bool(fit.count_error)
    persons = f" of {about}{fit.persons:,} persons" if fit.persons not in (None, fit.rows) else ""
    words = f"The regression used {about}{fit.rows:,} rows{persons}"
    unusable = "for a missing or unusable value"
    if not fit.count_error:
        yield f"{words}, and left out {f'{fit.left_out:,}' if fit.left_out else 'none'} {unusable}."
        return
    doubt = 1.96 * fit.count_error
    least, most = max(0, math.floor(fit.left_out - doubt)), math.ceil(fit.left_out + doubt)
    yield f"{words}, and left out {least:,} to {most:,} {unusable}. The noise on those counts is ±{doubt:,.0f}."


def forest_plot(study: StudyResult) -> Iterator[Chart]:
    """It leaves out the intercept, which is no comparison."""
    terms = [term for term in study.coefficients if term.term != INTERCEPT]
    drawn = terms[:_MOST_DRAWN]
    if not (fit := study.fit) or not any(effect_of(term, fit.family) for term in drawn):
        return
    scale = "" if fit.family == "gaussian" else ", on a log scale"
    caption = f"{MEASURES[fit.family].capitalize()}s with 95% intervals{scale}. The dashed line marks no difference."
    caption += f" The table has {len(terms) - len(drawn):,} more terms." * (len(terms) > len(drawn))
    lines = max(len(_wrapped(_label(term))) for term in drawn)
    height = 0.95 + len(drawn) * (0.12 + 0.16 * lines)
    yield Chart(caption, partial(_draw_forest, drawn, fit.family), height, width=6.5, name="forest")


def _wrapped(label: str) -> list[str]:
    return textwrap.wrap(visible(label), 32, max_lines=3, placeholder="…") or [""]


def _draw_forest(terms: Sequence[Coefficient], family: Family, axes: "Axes") -> None:
    effects, is_ratio = [effect_of(term, family) for term in terms], family != "gaussian"
    given = [effect for effect in effects if effect]
    left, right = min(e.low for e in given), max(e.high for e in given)
    if is_ratio:
        left, right = max(min(left, 1), 1 / _WIDEST_AXIS), min(max(right, 1), _WIDEST_AXIS)
        axes.set_xscale("log")
    axes.axvline(int(is_ratio), color=charts.GREY, linestyle="--", linewidth=1)
    for row, effect in enumerate(effects):
        if effect is None:
            continue
        low, high = (min(max(end, left), right) for end in (effect.low, effect.high))
        axes.plot([low, high], [row, row], color=charts.BLUE, linewidth=1.4)
        axes.plot(low, row, "<" if effect.low < left else "|", color=charts.BLUE)
        axes.plot(high, row, ">" if effect.high > right else "|", color=charts.BLUE)
        if left <= effect.estimate <= right:
            axes.plot(effect.estimate, row, "s", color=charts.BLUE, markersize=5)
    if is_ratio:
        _ratio_ticks(axes)
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.set_yticks(range(len(terms)), ["\n".join(_wrapped(_label(term))) for term in terms])
    axes.set_ylim(len(terms) - 0.5, -0.5)
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(range(len(terms)), ["{} ({})".format(*e.cells) if e else _DECLINED for e in effects])
    for side in (axes, figures):
        side.tick_params(axis="y", length=0, labelsize=9.5)
        side.spines[["left", "right"]].set_visible(False)
    axes.grid(axis="y", visible=False)
    axes.set_xlabel(f"{MEASURES[family].capitalize()} (95% interval)")


def _ratio_ticks(axes: "Axes") -> None:
    """The finest round ratios that leave room for their labels. Matplotlib's own may leave out 1, or have only that."""
    from matplotlib.ticker import MaxNLocator

    low, high = axes.get_xlim()
    decades = math.log10(high / low)
    steps = (1, 2, 5) if decades < 2.2 else (1, 3) if decades < 3 else (1,)
    ticks = [step * 10.0**power for power in range(-4, 5, 1 if decades < 5 else 2) for step in steps]
    if 0.3 <= decades < 1:
        ticks = [0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7]
    elif decades < 0.3:
        ticks = [1.0, *(tick for tick in MaxNLocator(5).tick_values(low, high) if abs(tick - 1) > (high - low) / 8)]
    ticks = sorted(tick for tick in ticks if low <= tick <= high)
    axes.set_xticks(ticks, [f"{tick:.6g}" for tick in ticks])
    axes.minorticks_off()
