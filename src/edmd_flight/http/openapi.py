"""Adds to FastAPI's description what it cannot see: the JSON bodies and the failures."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.dependencies.models import Dependant
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from edmd_flight.http.bodies import JsonBody
from edmd_flight.http.errors import FailureBody

_REFERENCE = "#/components/schemas/Body.{model}"
"""Apart from FastAPI's names, since one model may differ as a request and as an answer."""


def describe(api: FastAPI) -> None:
    """The description is worked out when it is first asked for."""
    api.openapi = cache(lambda: _described(api))  # type: ignore[method-assign]


def _described(api: FastAPI) -> dict[str, Any]:
    document = FastAPI.openapi(api)
    operations = [
        (document["paths"][route.path_format][method.lower()], next(_bodies(route.dependant), None))
        for route in iter_route_contexts(api.routes)
        if route.path_format in document["paths"] and route.include_in_schema
        for method in route.methods or ()
    ]
    models: set[type[BaseModel]] = {FailureBody, *(model for _, model in operations if model)}
    references, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_REFERENCE
    )
    for operation, model in operations:
        if model:
            operation["requestBody"] = {"required": True} | _json(references[model, "validation"])
        if _is_fastapis_own(operation["responses"].get("422")):
            del operation["responses"]["422"]
        failure = _json(references[FailureBody, "validation"])
        operation["responses"]["default"] = {"description": "A failure"} | failure
    known = document.setdefault("components", {}).setdefault("schemas", {})
    known |= {f"Body.{name}": schema for name, schema in schemas["$defs"].items()}
    for unused in ("HTTPValidationError", "ValidationError"):
        known.pop(unused, None)
    return document


def _bodies(dependant: Dependant) -> Iterator[type[BaseModel]]:
    if isinstance(dependant.call, JsonBody):
        yield dependant.call.model
    for dependency in dependant.dependencies:
        yield from _bodies(dependency)


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _is_fastapis_own(response: dict[str, Any] | None) -> bool:
    return response is not None and response["description"] == "Validation Error"
