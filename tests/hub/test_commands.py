"""What the commands of a hub tell its publisher."""

import pytest
from helpers import cli
from hubs import Standing

import fedpact

pytestmark = pytest.mark.slow


def test_an_invitation_is_one_line_and_keys_stay_while_the_hub_or_a_job_needs_them(tmp_path, monkeypatch):
    with Standing(tmp_path) as hub:
        monkeypatch.setenv("COLUMNS", "40")
        (line,) = (line for line in cli("invite", "South").stdout.splitlines() if line.startswith("fedpact:"))
        with hub.as_party("South"):
            assert fedpact.node(line, data=hub.data("South"), limit=5, wait=False).hubs[0].is_member
        job, before = hub.submit(), fedpact.keys().fingerprint
        with pytest.raises(fedpact.InputError, match="Its owners approve it"):
            fedpact.approve(job)
        with pytest.raises(fedpact.InputError, match="Your hub is up"):
            fedpact.keys(revoke=True)
        hub.stop()
        with pytest.raises(fedpact.InputError, match=job):
            fedpact.keys(replace=True)
        assert fedpact.keys().fingerprint == before
        fedpact.cancel(job)
        assert fedpact.keys(replace=True).fingerprint != before
