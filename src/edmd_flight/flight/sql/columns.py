"""Schemas in the form that the JDBC driver needs, which other drivers do not mind."""

import pyarrow as pa


def for_drivers(schema: pa.Schema) -> pa.Schema:
    """The driver takes a decimal's digits from the field's metadata, and not from its type."""
    return pa.schema(map(_with_digits, schema), schema.metadata)


def for_binding(parameters: pa.Schema) -> pa.Schema:
    """The driver binds a timestamp as milliseconds, whichever unit the schema asks for."""
    return pa.schema(
        field.with_type(pa.timestamp("ms", field.type.tz))
        if pa.types.is_timestamp(field.type)
        else field
        for field in parameters
    )


def _with_digits(field: pa.Field) -> pa.Field:
    if not pa.types.is_decimal(field.type):
        return field
    digits = {"PRECISION": field.type.precision, "SCALE": field.type.scale}
    return field.with_metadata({f"ARROW:FLIGHT:SQL:{key}": str(n) for key, n in digits.items()})
