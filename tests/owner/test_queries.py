"""A SQL query as a data set, on SQLite and on a real PostgreSQL that these tests start on loopback."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import pg8000.native
import pytest

from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.owner.data_sets import add_data_sets, described, headers
from fedpact.owner.snapshots import snapshot
from fedpact.tables import read_table

PASSWORD = "s3cr@t/%41 ü"
SETUP = """
CREATE TABLE loans (id bigint, rate numeric(6, 3), share real, opened date, seen timestamp, late boolean, label text);
INSERT INTO loans VALUES
  (9007199254740993, 1.234, 0.1, '2026-03-04', '2026-03-04 10:30', true, 'Müller: 5%'),
  (2, NULL, 'NaN', NULL, '2026-03-05', false, E' a,"b"\\nc '),
  (NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE SEQUENCE counter;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM loans; SELECT 1';
"""
AS_A_FILE = """id,rate,share,opened,seen,late,label
9007199254740993,1.234,0.1,2026-03-04,2026-03-04 10:30:00,True,Müller: 5%
2,,,,2026-03-05,False,"a,""b""
c"
"""


def self_signed(folder, name):
    words = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1"
    )
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
    subprocess.run(["openssl", *words.split(), *files], check=True, capture_output=True)


@pytest.fixture(scope="module")
def server():
    """The keys of a description that reach it."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as name, socket.socket() as spare:  # which that user can reach
        folder = Path(name)
        (folder / "password").write_text(f"{PASSWORD}\n", encoding="utf-8")
        self_signed(folder, "server")
        for path in (folder, *folder.iterdir()) if user else ():
            shutil.chown(path, user)

        def run(program, *words):
            command = [Path(found).resolve().with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "owner", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        spare.close()
        options = f"-h 127.0.0.1 -p {port} -k '' -F -l -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key"
        run("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            with pg8000.native.Connection("owner", "127.0.0.1", "postgres", port, PASSWORD) as connection:
                connection.run(SETUP)
            yield {
                "database": f"postgresql://owner@127.0.0.1:{port}/postgres",
                "password_file": str(folder / "password"),
                "authority": str(folder / "server.crt"),
            }
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def description(folder, **keys):
    path = folder / "loans.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return path


def table_of(folder, **keys):
    return read_table(snapshot(described(description(folder, **keys)), folder / "snapshot"), ["label"], faults=[])


def refusal(folder, **keys):
    """All that a traceback would show."""
    with pytest.raises(InputError) as caught:
        table_of(folder, **keys)
    return "".join(traceback.format_exception(caught.value.with_traceback(None)))


@pytest.mark.slow
def test_a_query_gives_the_cells_of_a_file_and_the_home_holds_no_password(server, tmp_path):
    query = "SELECT * FROM loans WHERE coalesce(label, '') NOT LIKE '%:none%s' -- all\n;"
    (added,) = add_data_sets(Home(tmp_path / "home"), [description(tmp_path, **server, query=query)])
    (tmp_path / "a.csv").write_text(AS_A_FILE, encoding="utf-8")
    file, table = read_table(tmp_path / "a.csv", ["label"]), table_of(tmp_path, **server, query=query)
    assert headers(added, "label'; --") == tuple(file.headers) == tuple(table.headers)
    assert [table.texts(key) for key in file.keys] == [file.texts(key) for key in file.keys]
    assert table.cells("rate")[0] == 1.234  # a number, which no decimal mark can turn into 1234
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cr" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM loans RETURNING label",
        "SELECT wipe() AS label",
        "SELECT nextval('counter') AS label",
        "SELECT 1) a; COMMIT; DELETE FROM loans; COMMIT; SELECT * FROM (SELECT 1 AS label",
    ],
)
def test_a_query_cannot_write(server, tmp_path, query):
    refusal(tmp_path, **server, query=query)
    left = table_of(tmp_path, **server, query="SELECT count(*) AS label, bool_or(is_called) FROM loans, counter")
    assert (left.texts(0), left.texts(1)) == (["3"], ["False"])


@pytest.mark.slow
def test_many_rows_and_none(server, tmp_path):
    for count in (4500, 0):
        (folder := tmp_path / str(count)).mkdir()
        table = table_of(folder, **server, query=f"SELECT generate_series(1, {count}) AS label")
        assert table.cells("label") == list(range(1, count + 1))


@pytest.mark.slow
def test_failures_name_the_cause_and_show_no_cell_or_password(server, tmp_path, caplog):
    assert 'column "lable" does not exist' in refusal(tmp_path, **server, query="SELECT lable FROM loans")
    assert "two columns named 'id'" in refusal(tmp_path, **server, query="SELECT id, id FROM loans")
    said = refusal(tmp_path, **server, query="SELECT label::int FROM loans")
    assert "failed among its rows" in said and "ller" not in said + caplog.text
    (tmp_path / "wrong").write_text("hunter2")
    said = refusal(tmp_path, **server | {"password_file": "wrong"}, query="SELECT 1")
    assert "password authentication failed" in said and "hunter2" not in said
    self_signed(tmp_path, "other")
    assert "certificate verify failed" in refusal(tmp_path, **server | {"authority": "other.crt"}, query="SELECT 1")
    without = {key: value for key, value in server.items() if key != "password_file"}
    assert "password" in refusal(tmp_path, **without, query="SELECT 1")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgresql://me@127.0.0.1/db?password=hunter2",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_shown(tmp_path, url):
    said = refusal(tmp_path, database=url, query="SELECT 1")
    assert ("holds a password" in said or "is no URL" in said) and "hunter2" not in said


def test_sqlite_is_found_beside_the_description_and_each_cell_keeps_its_own_type(tmp_path):
    assert "is not there" in refusal(tmp_path, database="sqlite:///a.db", query="SELECT 1")
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript("CREATE TABLE t (label); INSERT INTO t VALUES (1.234), ('1.234'), (x'ff')")
    assert table_of(tmp_path, database="sqlite:///a.db", query="SELECT * FROM t").cells(0) == [1.234, "1.234", r"\xff"]
