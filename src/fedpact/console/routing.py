"""From a browser's call to a page or an action, and from what that gives to a response."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from fedpact.console.child import Ending, error_words
from fedpact.console.forms import Answers
from fedpact.console.pages.start import menu
from fedpact.console.pages.waiting import waiting_page
from fedpact.console.tasks import Task
from fedpact.console.visits import Download, Notice, NotReadyError, Page, Site, Visit, Work
from fedpact.console.widgets import finished
from fedpact.events import Event, Warned, listening
from fedpact.names import visible
from fedpact.report.document import Document, ReportSection
from fedpact.report.html import templates

Shows = Callable[[Visit], Page | Download | Notice]
Acts = Callable[[Visit, Answers], Notice | Work]
_ASSETS = {"page.css": "report", "console.css": "console", "console.js": "console"}
_MOST_FIELDS = 50_000  # a table may have 20,000 columns


def app_of(site: Site, routes: Mapping[str, Any]) -> Starlette:
    """`routes` has a function for each "GET /path" or "POST /path"."""
    found = [Route(f"{site.root}/{name}", partial(_asset, name)) for name in _ASSETS]
    for route, function in routes.items():
        method, path = route.split()
        endpoint = partial(_show if method == "GET" else _receive, site, function)
        found.append(Route(site.root + path, endpoint, methods=[method]))
    return Starlette(routes=found)


def _asset(name: str, _: Request) -> Response:
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(files("fedpact").joinpath(_ASSETS[name], name).read_bytes(), media_type=kind)


def _visit(site: Site, request: Request) -> Visit:
    named = {**request.query_params, **request.path_params}
    path, notice = request.scope["path"].removeprefix(site.root), site.notices.get(named.get("notice", ""))
    return Visit(site, path, named, notice, "x-poll" in request.headers)


def _show(site: Site, shows: Shows, request: Request) -> Response:
    visit, warnings, status = _visit(site, request), list[str](), 200
    try:
        with listening(partial(_keep, warnings)):
            found = shows(visit)
        if isinstance(found, Notice):
            return RedirectResponse(_posted(site, found), 303)
        if isinstance(found, Download):
            return FileResponse(found.path, filename=None if found.path.suffix == ".html" else found.path.name)
        page = replace(found, document=finished(replace(found.document, notes=[*found.document.notes, *warnings])))
    except NotReadyError as error:
        page = waiting_page(visit, error.task, *error.sections)
    except Exception as error:
        page, status = Page(finished(Document("This page cannot be shown", error_words(error).splitlines(), []))), 400
    told = finished(Document("", [], [ReportSection("", visit.notice.blocks)])).sections[0] if visit.notice else None
    html = templates().get_template("console/page.html").render(page=page, visit=visit, told=told, menu=menu(site.home))
    return HTMLResponse(visible(html), status)


def _keep(warnings: list[str], event: Event) -> None:
    if isinstance(event, Warned) and event.text not in warnings:
        warnings.append(event.text)


async def _receive(site: Site, acts: Acts, request: Request) -> Response:
    async with request.form(max_files=1, max_fields=_MOST_FIELDS) as data:
        return RedirectResponse(await run_in_threadpool(_act_once, _visit(site, request), acts, Answers(data)), 303)


def _act_once(visit: Visit, acts: Acts, answers: Answers) -> str:
    """Where the browser goes next. A form that comes again leads to the same place, and does nothing."""
    site = visit.site
    sent = hashlib.sha256(json.dumps([visit.path, answers.typed, answers.files]).encode()).hexdigest()
    with site.acting:
        if sent not in site.led_to:
            site.led_to[sent] = _act(visit, acts, answers)
            site.acted_at = time.monotonic()
        return site.led_to[sent]


def _act(visit: Visit, acts: Acts, answers: Answers) -> str:
    site, warnings = visit.site, list[str]()

    def failed(words: str) -> Notice:
        lost = ["The form no longer has the file that you chose."] * any(name for name, _ in answers.files)
        return Notice(answers.text("back") or "/", [*words.splitlines(), *lost], visit.path, answers.typed)

    def ended(work: Work, task: Task, ending: Ending) -> None:
        try:
            work.tidy()
            notice = failed(ending.error) if ending.error else work.then(ending.result)
        except Exception as error:
            notice = failed(error_words(error))
        if ending.error and task.is_cancelled:  # it may have got as far as to sign or send
            notice = replace(notice, heading="That was stopped.")
        site.acted_at = time.monotonic()
        site.notices[task.id] = replace(notice, blocks=[*notice.blocks, *dict.fromkeys(task.warnings)])

    if (running := site.tasks.latest(purpose := f"POST {visit.path}")) and running.ending is None:
        return _posted(site, failed(f"{running.title} is still under way, so nothing more was done. Wait for it."))
    try:
        with listening(partial(_keep, warnings)):
            found = acts(visit, answers)
    except Exception as error:
        found = failed(error_words(error))
    if isinstance(found, Work):
        task = site.tasks.start(purpose, found.title, found.call, then=partial(ended, found))
        return site.url(f"/tasks/{task.id}")
    return _posted(site, replace(found, blocks=[*found.blocks, *warnings]))


def _posted(site: Site, notice: Notice) -> str:
    if not notice.blocks:
        return site.url(notice.path)
    site.notices[name := secrets.token_hex(8)] = notice
    return f"{site.url(notice.path)}?notice={name}"
