"""What every public function does with the events of its work, and with a missing PyTorch."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from fedpact.events import Event, Progressed, Warned, listening
from fedpact.extras import naming_the_extra
from fedpact.records import Result

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer", bound=Result)


def observed(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Put the warnings of a call into its result, and pass its steps to its argument `progress`, if it has one."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        progress: Any = kwargs.get("progress")
        warnings: dict[str, None] = {}

        def take(event: Event) -> None:
            if isinstance(event, Warned):
                warnings[event.text] = None
            elif progress and isinstance(event, Progressed):
                progress(event.task, event.done, event.total)

        with listening(take, shows_warnings=False), naming_the_extra():
            result = function(*args, **kwargs)
        return result.model_copy(update={"warnings": tuple(warnings)})

    return call
