"""The rows of an owner's own SQL query. It is sent as it was written, so nothing of a publisher's can enter it."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedpact.errors import InputError, missing_extra
from fedpact.records import Record
from fedpact.tables import Table, as_cell, as_text, column_key, read_text
from fedpact.tables.stored import of_rows

_POSTGRESQL = "postgresql+pg8000"
_READ_ONLY = {
    "postgresql": "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "mariadb": "SET SESSION TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}
_SECRET = re.compile(r"(password|passwd|pwd|secret|token)\s*=", re.IGNORECASE)
_ROWS_AT_ONCE = 2000
_LONGEST_SILENCE = 1800  # seconds


class SqlQuery(Record):
    """It holds no password, only the name of the file that does."""

    database: str
    query: str
    password_file: Path | None = None
    authority: Path | None = None
    """The certificate that must vouch for a PostgreSQL server."""


def checked_url(database: str, origin: Path) -> str:
    """With its driver, and with the whole path of an SQLite file. No message shows it, as it may hold a password."""
    sqlalchemy = _sqlalchemy()
    try:
        url = sqlalchemy.make_url(database)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError(f"{origin}: database is no URL. Write it as postgresql://USER@HOST/NAME.") from None
    if url.password is not None or any(_SECRET.search(f"{key}={value}") for key, value in url.query.items()):
        raise InputError(f"{origin}: database holds a password. Move that to a file, and name it as password_file.")
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername=_POSTGRESQL)
    if url.get_backend_name() == "sqlite":
        url = url.set(database=str((origin.parent / Path(url.database or "").expanduser()).resolve()))
    return str(url.render_as_string())


def query_headers(query: SqlQuery, name: str) -> list[str]:
    """The names of its columns, for which the database reads no row."""
    with _connected(query, name) as connection:
        text = f"SELECT * FROM (\n{query.query.rstrip().rstrip(';')}\n) asked WHERE 1 = 0"
        return _headers(connection.exec_driver_sql(text), name)


def query_table(query: SqlQuery, name: str) -> Table:
    """Its rows, each cell as a Parquet file would give it."""
    query_headers(query, name)  # most mistakes show here, in words that can hold no cell
    with _connected(query, name) as connection:
        try:
            result = connection.execution_options(yield_per=_ROWS_AT_ONCE).exec_driver_sql(query.query)
            headers = _headers(result, name)
            rows = ((number, [as_cell(value) for value in row]) for number, row in enumerate(result, 2))
            columns, numbers = of_rows(Path(name), (row for row in rows if set(row[1]) != {""}), len(headers))
        except InputError:
            raise
        except Exception as error:  # drivers raise what they like for a value that they cannot convert
            raise InputError(
                f"The query of {name} failed among its rows ({type(error).__name__}). The database's words are not "
                "shown, as they may quote a cell. Run the query in your database's own client to see them."
            ) from None
    return Table(Path(name), headers, columns, numbers, "")


def _headers(result: Any, name: str) -> list[str]:
    headers = [as_text(as_cell(key)) for key in result.keys()]  # noqa: SIM118, as a result iterates over its rows
    keys = [column_key(header) for header in headers]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"The query of {name} has two columns named {twice[0]!r}. Rename one with AS.")
    return headers


@contextmanager
def _connected(query: SqlQuery, name: str) -> Iterator[Any]:
    """In a session that cannot write, and whose transaction is rolled back."""
    sqlalchemy = _sqlalchemy()
    url = sqlalchemy.make_url(query.database)
    if url.get_backend_name() == "sqlite" and not Path(url.database).is_file():  # or an empty one would be made
        raise InputError(f"{url.database}, the database of {name}, is not there. Check the path.")
    password = read_text(query.password_file).rstrip("\r\n") if query.password_file else None
    try:
        engine = sqlalchemy.create_engine(
            url.set(password=password),
            poolclass=sqlalchemy.NullPool,
            pool_logging_name="fedpact",
            connect_args=_arguments(query, url.drivername, password, name),
            execution_options={"no_parameters": True},
        )
        engine.pool.logger.disabled = True  # it would log the database's words, which may quote a cell
        with engine.connect() as connection:
            if statement := _READ_ONLY.get(engine.dialect.name):
                connection.exec_driver_sql(statement)
                connection.commit()
            yield connection
    except ImportError as error:
        if url.drivername == _POSTGRESQL:
            raise missing_extra("A SQL query", "sql") from None
        raise InputError(f"The database of {name} needs the driver {error.name}. Install it with pip.") from None
    except (sqlalchemy.exc.SQLAlchemyError, OSError) as error:
        words = _words_of(getattr(error, "orig", None) or error)
        words = words.replace(password, "***") if password else words
        raise InputError(f"The database of {name} says: {words}. Mend the data set's description.") from None


def _arguments(query: SqlQuery, driver: str, password: str | None, name: str) -> dict[str, Any]:
    if driver == _POSTGRESQL:
        context = ssl.create_default_context(cadata=read_text(query.authority)) if query.authority else None
        # With None for a password, pg8000 crashes if the server asks for one.
        return {"password": password or "", "ssl_context": context, "timeout": _LONGEST_SILENCE}
    if query.authority:
        raise InputError(f"The authority of {name} is only for postgresql://. Give your driver's settings in the URL.")
    return {}


def _words_of(error: BaseException) -> str:
    first = next(iter(error.args), None)
    words = first.get("M", first) if isinstance(first, dict) else error  # pg8000 gives the server's fields
    return " ".join(str(words).split()).rstrip(".")


def _sqlalchemy() -> Any:
    try:
        import sqlalchemy
    except ModuleNotFoundError:
        raise missing_extra("A SQL query", "sql") from None
    return sqlalchemy
