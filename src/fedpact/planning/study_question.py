"""What a study's plan is asked: which interval matters, how narrow it should be, and what effect it should find."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

from fedpact.errors import SettingError, suggest
from fedpact.scenario.job import Job
from fedpact.studies.design import INTERCEPT, RegressionDesign
from fedpact.studies.variables import Variables
from fedpact.tables import column_key

USUAL_POWER = 0.8
_Z95 = float(ndtri(0.975))
_LEVEL = re.compile(r"\[.*?\](?=:|$)")


def term_in_question(stated: str | None, widths: Mapping[str, float | None]) -> str:
    """Of the intervals that a name stands for, such as a column's categories, it is the widest."""
    spellings = {name: _spellings(name) for name in widths}
    default = min(widths, key=lambda name: (widths[name] is None, name == INTERCEPT))
    wanted = column_key(stated) if stated else spellings[default][1]
    for way in range(len(spellings[default])):
        if found := [name for name in widths if spellings[name][way] == wanted]:
            return max(found, key=lambda name: widths[name] or 0)
    raise SettingError(f"study.term is {stated!r}, which the study has no interval for. {suggest(wanted, widths)}")


def _spellings(name: str) -> list[str]:
    bare = _LEVEL.sub("", name)
    plain = re.sub(r"^(mean|share) of ", "", bare)
    return [column_key(text) for text in (name, bare, plain, re.sub(r"[\w.]+\(([^()*]+)\)", r"\1", plain))]


def ratio_terms(job: Job) -> set[str]:
    """Those whose intervals are of the logarithm of a ratio."""
    terms = job.scenario.study_terms
    if terms is None or terms.family in (None, "gaussian"):
        return set()
    return set(RegressionDesign(terms, Variables(job.dataset.encoder)).names)


@dataclass(frozen=True)
class StudyQuestion:
    """`effect` and `target_width` are on the scale of the term's interval."""

    term: str
    is_ratio: bool
    effect: float | None
    target_width: float | None

    @classmethod
    def of(cls, job: Job, term: str) -> "StudyQuestion":
        """It raises `SettingError` for an effect that is none."""
        section, is_ratio = job.scenario.study, term in ratio_terms(job)
        assert section
        if (stated := section.effect) is None:
            return cls(term, is_ratio, None, section.target_width)
        if is_ratio and (stated <= 0 or stated == 1):
            raise SettingError(f"study.effect is {stated:g}, and {term} has a ratio. Give one such as 1.3 or 0.8.")
        if not stated:
            raise SettingError(f"study.effect is 0. Give the smallest difference in {term} that matters.")
        effect = abs(math.log(stated) if is_ratio else stated)
        by_power = width_for(effect, section.target_power) if section.target_power else None
        return cls(term, is_ratio, effect, section.target_width or by_power)

    def power(self, width: float | None) -> float | None:
        """The chance that an interval of that `width` leaves out "no effect", on the side of the true one."""
        return float(ndtr(_Z95 * (2 * self.effect / width - 1))) if width and self.effect else None

    def shown(self, width: float) -> str:
        """A width in a sentence, with the power that it gives."""
        power = self.power(width)
        return f"a width of {width_words(width)}" + (f" and a power of {power_words(power)}" if power else "")


def width_words(width: float | None) -> str:
    """To three digits. None is a dash."""
    return "–" if width is None else f"{width:,.0f}" if width >= 100 else f"{width:#.3g}"


def power_words(power: float | None) -> str:
    """No forecast is sure. None is a dash."""
    return "–" if power is None else "over 99%" if power > 0.99 else f"{power:.0%}"


def smallest_effect(width: float | None, is_ratio: bool) -> float | None:
    """The one that such an interval finds with the usual power. None for a ratio too large to mean anything."""
    if width is None:
        return None
    effect = width / width_for(1, USUAL_POWER)
    return effect if not is_ratio else math.exp(effect) if effect < math.log(1e6) else None


def width_for(effect: float, power: float) -> float:
    """That of the interval which finds `effect` with this `power`."""
    return 2 * _Z95 * effect / (_Z95 + float(ndtri(power)))
