"""Many independent tasks: in this process, on local Dask workers, or on the user's cluster."""

import logging
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Self, TypeVar

from threadpoolctl import ThreadpoolController

from fedpact.errors import FedpactError, InputError, missing_extra
from fedpact.events import Event, Warned, listening, only_warnings, warn

Key = TypeVar("Key")
Result = TypeVar("Result")


_ONE_AT_A_TIME = threading.Lock()  # PyTorch's seed and its number of threads belong to the whole process


@dataclass
class Compute:
    """`jobs` local worker processes, or the Dask `scheduler` at an address. By default, this process.

    Workers start when they are first needed, and stop as the `with` block ends.
    """

    jobs: int = 1
    scheduler: str | None = None
    _stack: ExitStack = field(default_factory=ExitStack, init=False)

    def __post_init__(self) -> None:
        if self.jobs < 1 or (self.jobs > 1 and self.scheduler):
            raise InputError("Give `jobs=` of at least 1, or `scheduler=`, but not both.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def attempt(
        self, work: Callable[[Any, Any], Result], shared: Any, tasks: Mapping[Key, Any]
    ) -> Iterator[tuple[Key, Result | Exception]]:
        """`work(shared, task)` for each task, or what it raised, as each one ends. Workers need no shared disk."""
        if not tasks or (self.jobs == 1 and not self.scheduler):
            yield from ((key, _alone(work, shared, task)) for key, task in tasks.items())
            return
        client = self._client
        import cloudpickle
        from distributed import as_completed

        # As a task and not as scattered data, it is sent again if the worker that holds it dies.
        held = client.submit(pickle.loads, cloudpickle.dumps(shared), pure=False)
        keys = {
            client.submit(_remote, work, held, cloudpickle.dumps(task), pure=False): key for key, task in tasks.items()
        }
        for future in as_completed(keys, loop=client.loop):
            if future.status == "cancelled":
                raise FedpactError("The Dask scheduler went away. Finished work is kept: run the same command again.")
            result, warnings = (error, ()) if (error := future.exception()) else future.result()
            for text in warnings:
                warn(text)
            yield keys[future], result

    def each(
        self, work: Callable[[Any, Any], Result], shared: Any, tasks: Mapping[Key, Any]
    ) -> Iterator[tuple[Key, Result]]:
        """`work(shared, task)` for each task, as each one ends. The first failure is raised."""
        for key, result in self.attempt(work, shared, tasks):
            if isinstance(result, Exception):
                raise result
            yield key, result

    @cached_property
    def _client(self) -> Any:
        try:
            import dask
            from distributed import Client, LocalCluster
        except ImportError as error:
            raise missing_extra("Work on several processes, with Dask,", "dask") from error
        stack = self._stack
        settings: dict[str, Any] = {
            # Dask's own value has the allocator give back every freed tensor, which slows training by a third.
            "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
            "distributed.admin.large-graph-warning-threshold": "2GB",
            "distributed.worker.profile.enabled": False,
            # Dask's web pages ask for no credential, and their ports cannot be closed.
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
        }
        stack.enter_context(dask.config.set(settings))
        cluster = self.scheduler or stack.enter_context(
            # Without a host, Dask looks up a route to a public address and listens on every interface.
            LocalCluster(
                n_workers=self.jobs,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,  # or any user of this machine could have the workers run its code
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(cluster, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {cluster}. Check the address, such as tcp://host:8786."
            ) from error
        return stack.enter_context(client)


def _remote(work: Callable[[Any, Any], Result], shared: Any, task: bytes) -> tuple[Result | Exception, list[str]]:
    """A task's result on a worker, with its warnings, since nobody listens there."""
    events: list[Event] = []
    with _ONE_AT_A_TIME, listening(events.append):
        result = _alone(work, shared, pickle.loads(task))
    return result, [event.text for event in events if isinstance(event, Warned)]


def _alone(work: Callable[[Any, Any], Result], shared: Any, task: Any) -> Result | Exception:
    try:
        with only_warnings():
            return work(shared, task)
    except Exception as error:
        return error


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round differently on more threads, and a result must not depend on where it was computed.

    Work that needs PyTorch imports it first.
    """
    with ExitStack() as stack:
        stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes far longer than setting them."""
    return ThreadpoolController()
