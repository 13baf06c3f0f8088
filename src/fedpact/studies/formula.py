"""A formula such as `died ~ age + sex * C(stage) + offset(log(years))`, parsed as data. Nothing in it is ever run."""

import re
from dataclasses import dataclass
from typing import Literal

from fedpact.errors import SettingError
from fedpact.tables import column_key

Transform = Literal["", "log", "log1p", "sqrt", "power", "category"]
MOST_TERMS = 200
_HIGHEST_POWER = 4
_DEEPEST = 10
_TOKEN = re.compile(r"""`[^`]+`|"[^"]*"|'[^']*'|\*\*|[~+\-*:(),^]|[^\s~+\-*:(),^`"'/|=<>\[\]{}%&!;@#]+|\S""")
_FUNCTIONS = "log, log1p, sqrt, C, offset and I(x**2)"


@dataclass(frozen=True)
class Factor:
    """A column, perhaps under a function. `text` is its name in the results."""

    text: str
    column: str
    transform: Transform = ""
    power: int = 1
    reference: str | None = None
    """The category that the others are compared with, if it is not the first."""

    @property
    def key(self) -> tuple[str, Transform, int]:
        """The same for two spellings of one factor."""
        return column_key(self.column), self.transform, self.power


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    """Terms of fewer factors come first. `time` is the first argument of `Surv(time, event)`."""

    outcome: Factor
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    time: str | None = None

    @property
    def inputs(self) -> list[Factor]:
        """Each factor of its terms, once."""
        return list({factor.key: factor for term in self.terms for factor in term}.values())

    @property
    def columns(self) -> list[str]:
        """All that it names, once each."""
        names = [factor.column for factor in (self.outcome, *self.inputs, *self.offsets)]
        return list({column_key(name): name for name in [*names, *filter(None, [self.time])]}.values())


def parse_formula(text: str) -> Formula:
    """It raises `SettingError` with the place and the mend."""
    return _Parser(text).formula()


def term_key(term: Term) -> frozenset[tuple[str, Transform, int]]:
    """The same for `a:b` and `b:a`."""
    return frozenset(factor.key for factor in term)


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]
        self._intercept, self._offsets = True, list[Factor]()

    def formula(self) -> Formula:
        time = None
        if self._tokens[-2:] == ["(", "Surv"]:
            del self._tokens[-2:]
            time = self._name()
            self._expect(",")
            outcome = Factor(name := self._name(), name)
            self._expect(")")
        else:
            outcome = self._factor()
        self._expect("~")
        terms = self._sum(0)
        if self._tokens:
            raise self._fault("Join terms with +, * or :, and put a name with spaces or signs in `backticks`.")
        return Formula(outcome, tuple(sorted(terms, key=len)), self._intercept, tuple(self._offsets), time)

    def _sum(self, depth: int) -> list[Term]:
        terms, sign = list[Term](), self._take("-") or "+"
        while sign:
            if not depth and (constant := self._take("0", "1")):
                self._intercept = (constant == "1") == (sign == "+")
            elif not depth and sign == "+" and self._tokens[-2:] == ["(", "offset"]:
                del self._tokens[-2:]
                self._offsets.append(self._factor())
                self._expect(")")
            elif sign == "+":
                terms = _distinct(terms + self._product(depth))
            else:
                unwanted = set(map(term_key, self._product(depth)))
                terms = [term for term in terms if term_key(term) not in unwanted]
            sign = self._take("+", "-")
        return terms

    def _product(self, depth: int) -> list[Term]:
        terms = self._interaction(depth)
        while self._take("*"):
            others = self._interaction(depth)
            terms = _distinct(terms + others + _crossed(terms, others))
        return terms

    def _interaction(self, depth: int) -> list[Term]:
        terms = self._atom(depth)
        while self._take(":"):
            terms = _crossed(terms, self._atom(depth))
        if self._tokens[-1:] in (["**"], ["^"]):
            raise self._fault("Write a square as I(age**2), and interactions with * or :.")
        return terms

    def _atom(self, depth: int) -> list[Term]:
        if depth >= _DEEPEST or not self._take("("):
            return [(self._factor(),)]
        terms = self._sum(depth + 1)
        self._expect(")")
        return terms

    def _factor(self) -> Factor:
        name = self._name()
        if not self._take("("):
            return Factor(name, name)
        function = name.removeprefix("np.")
        if function not in ("log", "log1p", "sqrt", "C", "factor", "I"):
            raise SettingError(f"study.formula has the function {name!r:.40}. It knows {_FUNCTIONS}.")
        column = self._name()
        if function in ("log", "log1p", "sqrt"):
            factor = Factor(f"{name}({column})", column, function)  # type: ignore[arg-type]
        elif function == "I":
            if not self._take("**", "^") or not (power := self._take(*map(str, range(2, _HIGHEST_POWER + 1)))):
                raise self._fault(f"I() takes a column to a power from 2 to {_HIGHEST_POWER}, as in I(age**2).")
            factor = Factor(f"I({column} ** {power})", column, "power", int(power))
        else:
            factor = Factor(
                f"{name}({column})", column, "category", reference=(self._take(",") and self._name()) or None
            )
        self._expect(")")
        return factor

    def _name(self) -> str:
        token = self._tokens[-1] if self._tokens else ""
        if len(token) > 2 and token[0] == token[-1] in "`\"'":
            return str(self._tokens.pop()[1:-1])
        if not re.search(r"\w", token):
            raise self._fault("A column's name is wanted there.")
        return str(self._tokens.pop())

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else ""

    def _expect(self, wanted: str) -> None:
        if not self._take(wanted):
            raise self._fault(f'A {wanted} is wanted there. Write it like "died ~ age + sex", with {_FUNCTIONS}.')

    def _fault(self, mend: str) -> SettingError:
        place = f"{self._tokens[-1]!r:.40}" if self._tokens else "its end"
        return SettingError(f"study.formula cannot be read at {place}. {mend}")


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct([tuple({factor.key: factor for factor in a + b}.values()) for a in left for b in right])


def _distinct(terms: list[Term]) -> list[Term]:
    found: dict[object, Term] = {}
    for term in terms:
        found.setdefault(term_key(term), term)
    if len(found) > MOST_TERMS:
        raise SettingError(f"study.formula has more than {MOST_TERMS} terms. Leave some out.")
    return list(found.values())
