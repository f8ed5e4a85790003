"""What a route takes as arguments: the admitted `Caller`, and the request's `Query` and `Body`."""

from dataclasses import dataclass
from typing import Annotated, Any

import fastapi
from fastapi import Depends, params
from fastapi.security import HTTPBearer
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect

from domain.errors import InvalidInput, PermissionDenied
from edmd_flight.app.access import Principal
from edmd_flight.app.use_case import App, Request, Result, UseCase
from edmd_flight.http.errors import BodyTooLarge, Render, answer_failures, as_json


@dataclass(frozen=True)
class Admitted:
    app: App
    principal: Principal

    def run(self, case: UseCase[Request, Result], request: Request) -> Result:
        """Blocks, so it belongs in a route that is not `async`."""
        return self.app.call(case, self.principal, request)


def equip(api: fastapi.FastAPI, app: App, render_failure: Render = as_json) -> fastapi.FastAPI:
    """Lets the routes of `api` take a `Caller` and a `Body`, and raise an `EdmdError`."""
    api.state.app = app
    answer_failures(api, render_failure)
    return api


_Bearer = Annotated[object, Depends(HTTPBearer(auto_error=False))]
"""Only tells OpenAPI of the credential."""


def admit(request: fastapi.Request, _: _Bearer) -> Admitted:
    app: App = request.app.state.app
    return Admitted(app, app.admit(request.headers.get("authorization")))


Caller = Annotated[Admitted, Depends(admit)]


def needs(case: UseCase[Any, Any]) -> list[params.Depends]:
    """A route's `dependencies`: who may not run `case` is refused before the request is read."""

    async def authorise(caller: Caller) -> None:
        caller.app.gatekeeper.authorise(caller.principal, case.action)

    return [Depends(authorise)]


async def _read_query(request: fastapi.Request, caller: Caller) -> QueryParams:
    stated = request.query_params
    if set(stated.getlist("tenant")) - {caller.principal.tenant}:
        raise PermissionDenied("tenant names another tenant than the credential does")
    return QueryParams([item for item in stated.multi_items() if item[0] != "tenant"])


Query = Annotated[QueryParams, Depends(_read_query)]
"""Without `tenant`, which may only repeat the credential's."""


def query_of_only(*names: str) -> params.Depends:
    """For a route that takes no `Query`. FastAPI would ignore a misplaced `as_of` or `dry_run`."""

    async def refuse_others(query: Query) -> None:
        for name in (name for name in query if name not in names):
            raise InvalidInput(f"unknown key {name[:60]!r} in the query string")

    return params.Depends(refuse_others)


async def _read_body(request: fastapi.Request, _: Caller) -> bytes:
    """Depends on the caller, so that no stranger's body is ever read."""
    return await read_body(request)


async def read_body(request: fastapi.Request) -> bytes:
    limit_mib = request.app.state.app.config.limits.max_message_mib
    too_large = BodyTooLarge(f"a body holds at most {limit_mib} MiB (max_message_mib)")
    if int(request.headers.get("content-length", 0)) > limit_mib * 2**20:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > limit_mib * 2**20:
                raise too_large
    except ClientDisconnect:
        raise InvalidInput("the sender went away before the body ended") from None
    return bytes(body)


Body = Annotated[bytes, Depends(_read_body)]
