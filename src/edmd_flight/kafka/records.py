"""Reads Kafka's messages as records, and hands them to the use case."""

from collections.abc import Sequence

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message
from pydantic import ValidationError

from domain.errors import EdmdError, InvalidInput, Unauthenticated
from domain.signatures import MAKO_HEADER, has_mako_signature
from edmd_flight.app.access import Principal
from edmd_flight.app.documents import Document
from edmd_flight.app.records import Record, Records, store_records
from edmd_flight.app.refusals import invalid_input
from edmd_flight.app.use_case import App
from edmd_flight.formats.json_text import check_value_count


def store_messages(app: App, messages: Sequence[Message]) -> dict[str, EdmdError]:
    """When this returns, all are durable but those that it names, which never can be."""
    records, refusals = [], dict[str, EdmdError]()
    for message in messages:
        place = f"{message.topic()}/{message.partition()}@{message.offset()}"
        try:
            _check_signature(app, message)
            records.append(Record(place, _written_us(message), _document(message)))
        except (InvalidInput, Unauthenticated) as error:
            refusals[place] = error
    # Whoever may write to the topic speaks for the first tenant's metering operator.
    head_end = Principal("kafka", app.config.identity.tenant, frozenset({"msb"}))
    return refusals | app.call(store_records, head_end, Records(records)).by_place


def _check_signature(app: App, message: Message) -> None:
    if (secret := app.config.kafka_ingest.message_hmac_secret) is None:
        return
    stated = dict(message.headers() or ()).get(MAKO_HEADER)
    if not isinstance(stated, bytes):
        raise Unauthenticated(f"it has no {MAKO_HEADER} header")
    if not has_mako_signature(secret.get_secret_value(), stated, message.value() or b""):
        raise Unauthenticated("its signature is wrong")


def _written_us(message: Message) -> int | None:
    kind, written_ms = message.timestamp()
    if kind == TIMESTAMP_NOT_AVAILABLE or written_ms <= 0:
        return None
    if written_ms >= 2**63 // 1000:
        raise InvalidInput("its timestamp is not in milliseconds")
    return written_ms * 1000


def _document(message: Message) -> Document:
    check_value_count(message.value() or b"")
    try:
        return Document.model_validate_json(message.value() or b"")
    except ValidationError as error:
        raise invalid_input(error) from None
