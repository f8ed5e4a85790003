"""Schemas in the form that drivers can handle."""

import pyarrow as pa

_PLAIN_TYPES = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def for_drivers(schema: pa.Schema) -> pa.Schema:
    """The JDBC driver reads no views, and takes a decimal's digits from the field's metadata."""
    return pa.schema(map(_plain_field, schema), schema.metadata)


def for_binding(parameters: pa.Schema) -> pa.Schema:
    """The JDBC driver binds a timestamp as milliseconds, whichever unit the schema asks for."""
    return pa.schema(
        field.with_type(pa.timestamp("ms", field.type.tz))
        if pa.types.is_timestamp(field.type)
        else field
        for field in for_drivers(parameters)
    )


def _plain_field(field: pa.Field) -> pa.Field:
    field = field.with_type(_plain_type(field.type))
    if not pa.types.is_decimal(field.type):
        return field
    digits = {"PRECISION": field.type.precision, "SCALE": field.type.scale}
    return field.with_metadata({f"ARROW:FLIGHT:SQL:{key}": str(n) for key, n in digits.items()})


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_list(kind):
        return pa.list_(_plain_field(kind.value_field))
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    return _PLAIN_TYPES.get(kind, kind)
