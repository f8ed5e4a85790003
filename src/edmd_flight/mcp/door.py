"""Admits each request to `/mcp`, before the SDK reads any of it."""

from collections.abc import Awaitable, Callable
from contextlib import closing

from anyio import to_thread
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from edmd_flight.app.access import Action, Principal
from edmd_flight.app.use_case import App

_Serve = Callable[[App, Principal, Scope, Receive, Send], Awaitable[None]]


class McpDoor:
    """An ASGI application. It raises its refusals, so that they look like any other route's."""

    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = await to_thread.run_sync(self._admit, Headers(scope=scope).get("authorization"))
        serve = await to_thread.run_sync(_protocol)
        with closing(self._app.visit(caller.tenant)):
            await serve(self._app, caller, scope, receive, send)

    def _admit(self, authorization: str | None) -> Principal:
        caller = self._app.admit(authorization)
        self._app.gatekeeper.authorise(caller, Action.USE_MCP)
        return caller


def _protocol() -> _Serve:
    """The SDK is slow to import, and most servers never need it."""
    from edmd_flight.mcp.protocol import serve

    return serve
