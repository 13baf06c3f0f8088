"""No other site, and no other user of the machine, can read a page or send a form."""

import socket
import stat
import threading
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import psutil
import pytest

import fedpact
from fedpact.console.drafts import drafts
from fedpact.console.pages import ROUTES
from fedpact.errors import InputError
from fedpact.home import Home

TABLE = {"table": ("ours.csv", b"x,label\n1,a\n")}


def test_every_route_needs_the_whole_token(console):
    token = urlsplit(console.address).path.strip("/")
    assert len(token) >= 32
    for method, path in (*map(str.split, ROUTES), ("GET", "/console.js")):
        for root in ("", f"/{token[:-1]}", f"/{token}x", f"/{token.swapcase()}", f"/x/{token}"):
            response = console.http.request(method, console.origin + root + path, headers={"Origin": console.origin})
            assert (response.status_code, token in response.text) == (403, False)


def test_a_form_counts_only_from_the_consoles_own_page(console):
    port = urlsplit(console.address).port
    for headers, status in [
        ({}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": f"http://127.0.0.1:{port + 1}"}, 403),
        ({"Origin": f"http://other.example:{port}", "Host": f"other.example:{port}"}, 421),
    ]:
        assert console.http.post(console.address + "scenarios", files=TABLE, headers=headers).status_code == status
        assert not drafts(Home.current())
    assert console.http.get(console.address, headers={"Host": f"other.example:{port}"}).status_code == 421
    assert console.http.get(console.address, headers={"Origin": "http://other.example"}).status_code == 403
    console.http.post(
        console.address + "scenarios", files=TABLE, headers={"Origin": console.origin}, follow_redirects=False
    )
    assert list(drafts(Home.current())) == ["ours"]


def test_a_page_cannot_be_framed_or_kept_and_sets_no_cookie(console):
    headers = console.get("").headers
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(headers["content-security-policy"].split("; "))
    assert (headers["cache-control"], headers["referrer-policy"], headers.get("set-cookie")) == (
        "no-store",
        "same-origin",
        None,
    )


def test_too_large_a_form_is_refused_before_it_is_read(console):
    place = urlsplit(console.address)
    head = f"POST {place.path}scenarios HTTP/1.1\r\nHost: {place.netloc}\r\nOrigin: {console.origin}\r\n"
    with socket.create_connection((place.hostname, place.port)) as connection:
        connection.sendall(f"{head}Content-Length: {2**31 + 1}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)


def test_it_listens_on_loopback_alone_and_names_a_port_that_is_taken(console):
    port = urlsplit(console.address).port
    assert {one.laddr.ip for one in psutil.Process().net_connections() if one.laddr.port == port} == {"127.0.0.1"}
    with pytest.raises(InputError, match=f"port {port}"):
        fedpact.console(port=port, browser=False)


def test_the_browser_gets_the_token_in_a_private_file(monkeypatch):
    stop, addresses, seen = threading.Event(), [], []

    def opened(link):
        file = Path(url2pathname(urlsplit(link).path))
        seen.extend([link, file, file.read_text(), stat.S_IMODE(file.parent.stat().st_mode)])
        stop.set()

    monkeypatch.setattr("webbrowser.open", opened)
    fedpact.console(ready=addresses.append, stop=stop)
    link, file, text, mode = seen
    assert (urlsplit(addresses[0]).path in link, addresses[0] in text, mode, file.exists()) == (
        False,
        True,
        0o700,
        False,
    )
