"""Workers learn inside a Dask worker, and where the cache cannot be written."""

import httpx
import pytest
from distributed import Client

from fedpact.parallel import Compute
from fedpact.workers import Crew
from fedpact.workers.store import Learning, cached_policy


@pytest.mark.slow
def test_actors_work_under_jobs_and_nobody_else_can_use_their_processes(tmp_path):
    def learn(folder, seed):
        return len(cached_policy(Crew(2), Learning("impala", updates=2, actors=1, seed=seed), folder).rewards)

    with Compute(jobs=2) as compute:
        assert dict(compute.each(learn, tmp_path, {"first": 0})) == {"first": 2}
        scheduler = compute._client.cluster.scheduler
        with pytest.raises(OSError, match="closed"):
            Client(f"tcp://127.0.0.1:{scheduler.port}", timeout=60, set_as_default=False).close()
        page = f"http://127.0.0.1:{scheduler.http_server.port}/json/identity.json"
        assert httpx.get(page, trust_env=False, timeout=60).status_code == 404


def test_a_cache_that_cannot_be_written_fails_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert len(cached_policy(Crew(2), Learning("impala", updates=2), tmp_path / "file/policies").rewards) == 2
