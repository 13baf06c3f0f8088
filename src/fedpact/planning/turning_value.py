"""The value at which a verdict would turn. A plan for a higher value buys more, so each figure is tried first."""

import math
from collections.abc import Callable

from fedpact.planning.results import Plan
from fedpact.planning.verdict import HIGHER_VALUE

_MARGINS = (1.2, 1.4, 2.5)  # over what the last plan would have needed


def with_turning_value(plan: Plan, value: float, break_even: float | None, plan_at: Callable[[float], Plan]) -> Plan:
    """`plan` is for `value`. With no deal, `break_even` is the least value at which some purchase pays its costs."""
    if HIGHER_VALUE not in plan.advice:
        return plan
    is_unclear = plan.verdict == "unclear"
    needed = _to_be_clear(plan) if is_unclear else break_even
    words = ["No higher publisher.value that was tried changes that."]
    for margin in _MARGINS:
        if needed is None:
            break
        tried = plan_at(value := _round_up(margin * max(value, needed)))
        if is_unclear and tried.verdict == "federate":
            words = [f"It would be clear at a publisher.value of {value:,.0f}."]
            break
        if not is_unclear and tried.verdict != "go-alone":
            words = [f"A federation would begin to pay at a publisher.value of about {value:,.0f} or less."]
            break
        needed = _to_be_clear(tried) if is_unclear else value
    return plan.model_copy(update={"advice": (*words, *(other for other in plan.advice if other != HIGHER_VALUE))})


def _to_be_clear(plan: Plan) -> float | None:
    """The value at which the least lift would make up for the pay, and for the doubt about that."""
    if not (plan.lift and plan.lift.low > 0):
        return None
    outlook = plan.market.outlook if plan.market else None
    return max(plan.total_pay, outlook.spending.mean if outlook else 0) / plan.lift.low


def _round_up(value: float) -> float:
    step = 10.0 ** max(0, math.floor(math.log10(max(value, 1))) - 1)
    return math.ceil(value / step) * step
