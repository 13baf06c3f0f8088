"""The post over HTTPS, on the gate that also carries the rounds."""

import asyncio
import threading
import time
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from fedpact.errors import FedpactError
from fedpact.hub.counter import Counter, MisdirectedCallError, StaleCallError
from fedpact.identity.signatures import Signed
from fedpact.standing import post
from fedpact.standing.post import RefusedError

_LOOK = 0.1  # seconds


def routes_of(counter: Counter, card: Signed, stopping: threading.Event) -> list[Route]:
    """The gate limits the size and the rate of these calls."""

    async def give_card(_: Request) -> Response:
        return Response(card.as_file)

    async def give_ticket(_: Request) -> Response:
        return Response(counter.tickets.issue())

    async def take_call(request: Request) -> Response:
        try:
            caller = await run_in_threadpool(counter.caller, await request.body())
            if isinstance(caller.request, post.AskNews):
                return await held(request, caller.keys.name, caller.request)
            answer = await run_in_threadpool(counter.answer, caller)
        except (StaleCallError, ClientDisconnect):
            return Response(status_code=409)
        except MisdirectedCallError:
            return Response(status_code=421)
        except RefusedError as error:
            return Response(str(error), status_code=422)
        except (FedpactError, OSError):  # the hub's own trouble, whose words may name its files
            return Response(status_code=503)
        return FileResponse(answer) if isinstance(answer, Path) else Response(answer)

    async def held(request: Request, name: str, asked: post.AskNews) -> Response:
        until, version, body = time.monotonic() + asked.hold, None, ""
        while True:
            counter.saw(name)
            if version != counter.version:
                version = counter.version
                body = (news := await run_in_threadpool(counter.news, name)).model_dump_json()
                if news.digest != asked.seen:
                    break
            if time.monotonic() >= until or stopping.is_set():
                break
            if await request.is_disconnected():
                counter.lost(name)
                break
            await asyncio.sleep(_LOOK)
        return Response(body)

    endpoints = {post.CARD: give_card, post.TICKET: give_ticket, post.CALL: take_call}
    return [Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()]
