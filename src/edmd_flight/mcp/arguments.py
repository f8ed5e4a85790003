"""A tool's arguments are the fields of a request model: their schema, and how they are read."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema

from domain.errors import InvalidInput
from edmd_flight.app.models import Model, invalid_input

_OTHER_NAMES = {"from": "dtm_from", "to": "dtm_to", "dry_run": "validate_only"}
"""As the HTTP routes spell them."""

_MEANINGS = {
    "malo_id": "The location: usually a market location (MaLo) of 11 digits.",
    "obis_code": "A register, such as 1-0:1.29.0; the empty string for values without one.",
    "dtm_from": "The start of the range: RFC 3339 with a zone, as in 2026-07-01T00:00:00+02:00.",
    "dtm_to": "The end of the range, which is not part of it.",
    "period_from": "The first Berlin day. Give either both days, or dtm_from and dtm_to.",
    "period_to": "The last Berlin day, which is part of the period.",
    "as_of": "Answers as the server would have at this past instant.",
    "sparte": "The kind of energy. Needed only where a location has several.",
    "page_token": "The next_page_token of the page before, with the other arguments unchanged.",
    "request_id": "Any unique text. The same call under the same id is carried out only once.",
    "validate_only": "A preview: answers as usual, but stores nothing.",
}


class _Schemas(GenerateJsonSchema):
    """The words of a vocabulary are stored as numbers, but travel by name."""

    def encode_default(self, dft: Any) -> Any:
        return dft.name if isinstance(dft, IntEnum) else super().encode_default(dft)

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(model: type[Model]) -> dict[str, Any]:
    schema = model.model_json_schema(by_alias=False, schema_generator=_Schemas)
    for name in schema["properties"].keys() & _MEANINGS.keys():
        schema["properties"][name].setdefault("description", _MEANINGS[name])
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def read_arguments(model: type[Model], given: Mapping[str, Any]) -> Model:
    fields = dict(given)
    for other, own in _OTHER_NAMES.items():
        if other in fields and own in model.model_fields:
            if own in fields:
                raise InvalidInput(f"{other} and {own} are the same argument; give one")
            fields[own] = fields.pop(other)
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid_input(error) from None
