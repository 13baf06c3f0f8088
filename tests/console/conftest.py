import queue
import re
import threading
import time

import httpx
import pytest

import fedpact


class Caller:
    """Calls a console as its own pages would."""

    def __init__(self, address, http):
        self.address, self.http, self.origin = address, http, re.match(r"http://[^/]+", address)[0]
        self._count = 0

    def get(self, path):
        return self._awaited(self.http.get(self.address + path))

    def post(self, path, fields=(), files=None, once=None, back="/", waits=True):
        self._count += 1
        data = {"once": once or str(self._count), "back": back, **dict(fields)}
        response = self.http.post(self.address + path, data=data, files=files, headers={"Origin": self.origin})
        return self._awaited(response) if waits else response

    def _awaited(self, response):
        while 'data-stamp="waiting"' in response.text:
            time.sleep(0.1)
            response = self.http.get(response.url)
        return response


@pytest.fixture
def console():
    """That of the test's home, in a thread."""
    stop, addresses = threading.Event(), queue.Queue()
    thread = threading.Thread(target=fedpact.console, kwargs={"browser": False, "ready": addresses.put, "stop": stop})
    thread.start()
    try:
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=120) as http:
            yield Caller(addresses.get(timeout=120), http)
    finally:
        stop.set()
        thread.join()
