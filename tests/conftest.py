import os
import tempfile

from hypothesis import HealthCheck, settings

# Tests run in several processes, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Those processes inherit one new cache, so that pilots are run once and the user's own cache is left alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory()
    os.environ["FEDPACT_CACHE"] = _CACHE.name

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
