import gc
import os
import random
import tempfile

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(200_000)  # as in the `fedpact` program
# Tests run in several processes, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime would call its maker
# Those processes inherit one new cache, so that pilots are run once and the user's own cache is left alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory()
    os.environ["FEDPACT_CACHE"] = _CACHE.name
# No test may touch the user's own home. This one serves fixtures of a wider scope than `_new_home`.
_HOME = tempfile.TemporaryDirectory()
os.environ["FEDPACT_HOME"] = _HOME.name

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

_LOOK_AT_CHARTS = {"test_docs.py", "test_evolve.py", "test_report.py", "test_reproduce.py"}


_ENTROPY = random.Random()


def pytest_fixture_setup(fixturedef):
    _ENTROPY.seed(fixturedef.argname)


def pytest_runtest_call(item):
    _ENTROPY.seed(item.name)  # so that no draw depends on which tests ran before


def pytest_collection_finish():
    gc.freeze()  # what the imports made lasts, so no later search for cycles need look at it


@pytest.fixture(scope="module", autouse=True)
def _charts_are_drawn_but_not_saved(request):
    """Laying charts out takes most of a small run's time. So it is done only where tests look at them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name not in _LOOK_AT_CHARTS:
            patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def _secret_noise_repeats(request):
    """So that no test passes or fails by chance. The tests of that secrecy have the real thing."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name not in ("test_secret_noise.py", "test_homes.py", "test_client.py"):
            patch.setattr("fedpact.home.Home.simulation_secret", lambda _: bytes(32))
            patch.setattr("fedpact.publisher.recorder.token_hex", lambda size: "00" * size)
            patch.setattr("fedpact.federation.randomness.urandom", _ENTROPY.randbytes)
        yield


@pytest.fixture(scope="module", autouse=True)
def _homes_can_be_copied(request):
    """Many tests go on from a copy of one prepared home, which would else spend nothing."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_backups.py":
            patch.setattr("fedpact.owner.freeze._is_elsewhere", lambda _: False)
        yield


@pytest.fixture
def brief_training_alone(monkeypatch, tmp_path_factory):
    """For a test of something else, in which tuning the publisher's own network would take most of the time."""
    monkeypatch.setattr("fedpact.forecast.cross_validation._STEPS", (5, 10))
    monkeypatch.setenv("FEDPACT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _new_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEDPACT_HOME", str(tmp_path_factory.mktemp("home")))
