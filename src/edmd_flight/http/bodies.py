"""Typed JSON bodies: a route takes `body: Json[SomeModel]`.

FastAPI's own bodies are read before the caller is known, at any size, and through floats.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from fastapi import Depends
from pydantic import BaseModel, ValidationError

from edmd_flight.app.models import invalid_input
from edmd_flight.formats.json_text import read_json
from edmd_flight.http.calls import Body
from edmd_flight.http.errors import unprocessable

Shape = TypeVar("Shape", bound=BaseModel)


def validated(model: type[Shape], fields: Any) -> Shape:
    """Raises `InvalidInput`, naming the fields that are at fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid_input(error) from None


@dataclass(frozen=True)
class JsonBody(Generic[Shape]):
    """The dependency behind `Json`. OpenAPI takes the body's schema from `model`."""

    model: type[Shape]

    def __call__(self, body: Body) -> Shape:
        fields = read_json(body or b"{}")
        with unprocessable():
            return validated(self.model, fields)


if TYPE_CHECKING:
    Json = Annotated[Shape, "a JSON body"]
else:

    class Json:
        def __class_getitem__(cls, model):
            return Annotated[model, Depends(JsonBody(model))]
