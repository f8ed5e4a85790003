"""The protos and the use cases' models say the same. The door joins them by name alone."""

from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from pydantic import AwareDatetime, BaseModel

from edmd_flight.app.catalogue import USE_CASES
from edmd_flight.rpc.messages import enum_prefix, snake_case
from tests.rpc.methods import TABLE
from tests.support.rpc import METHODS

SCALARS = {
    Field.TYPE_STRING: (str, Decimal, date),
    Field.TYPE_BOOL: (bool,),
    Field.TYPE_INT32: (int,),
    Field.TYPE_INT64: (int,),
}


def bare(annotation):
    """Without constraints, and without the possibility of None."""
    if get_origin(annotation) is Annotated:
        return bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        [only] = set(get_args(annotation)) - {NoneType}
        return bare(only)
    return annotation


def check_message(message, model):
    assert set(message.fields_by_name) == set(model.model_fields), message.name
    for field in message.fields:
        kind = bare(model.model_fields[field.name].annotation)
        if field.message_type and field.message_type.GetOptions().map_entry:
            assert get_origin(kind) is dict, field.full_name
            for entry_field, entry_kind in zip(
                field.message_type.fields, get_args(kind), strict=True
            ):
                check_value(entry_field, bare(entry_kind))
        elif field.is_repeated:
            assert get_origin(kind) is list, field.full_name
            check_value(field, bare(get_args(kind)[0]))
        else:
            check_value(field, kind)


def check_value(field, kind):
    if field.enum_type:
        words = [v.name.removeprefix(enum_prefix(field.enum_type)) for v in field.enum_type.values]
        known = get_args(kind) if get_origin(kind) is Literal else kind.__members__
        assert (words[0], set(words[1:])) == ("UNSPECIFIED", set(known)), field.full_name
    elif field.message_type and field.message_type.full_name == "google.protobuf.Timestamp":
        assert kind in (datetime, AwareDatetime), field.full_name
    elif field.message_type:
        assert issubclass(kind, BaseModel), field.full_name
        check_message(field.message_type, kind)
    else:
        assert (str if issubclass(kind, Enum) else kind) in SCALARS[field.type], field.full_name


def test_every_use_case_is_served_and_every_method_is_one():
    assert sorted(map(snake_case, METHODS)) == sorted(USE_CASES)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_has_its_use_cases_fields_and_action(name):
    case, (_, method) = USE_CASES[snake_case(name)], METHODS[name]

    check_message(method.input_type, case.request_type)
    check_message(method.output_type, case.result_type)
    assert case.action == TABLE[name].action
