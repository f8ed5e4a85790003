"""Admits each request to `/mcp`, before the SDK reads any of it."""

from collections.abc import Awaitable, Callable
from contextlib import closing

from anyio import to_thread
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from edmd_flight.app.access import Action, Principal
from edmd_flight.app.load import Visit
from edmd_flight.app.use_case import App
from edmd_flight.formats.json_text import check_value_count

_Serve = Callable[[App, Principal, Scope, Receive, Send], Awaitable[None]]
_ReadBody = Callable[[Request, Visit], Awaitable[bytes]]


class McpDoor:
    """An ASGI application. It raises its refusals, so that they look like any other route's."""

    def __init__(self, app: App, read_body: _ReadBody) -> None:
        self._app, self._read_body = app, read_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = await to_thread.run_sync(self._admit, Headers(scope=scope).get("authorization"))
        serve = await to_thread.run_sync(_protocol)
        with closing(self._app.visit(caller.tenant)) as visit:
            body = await self._read_body(Request(scope, receive), visit)
            await to_thread.run_sync(check_value_count, body)
            await serve(self._app, caller, scope, _replaying(body, receive), send)

    def _admit(self, authorization: str | None) -> Principal:
        caller = self._app.admit(authorization)
        self._app.gatekeeper.authorise(caller, Action.USE_MCP)
        return caller


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _protocol() -> _Serve:
    """The SDK is slow to import, and most servers never need it."""
    from edmd_flight.mcp.protocol import serve

    return serve
