"""What each message says of itself, before its values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, mask_of
from domain.errors import InvalidInput
from domain.pids import CANCELLATION_PID, kind_of
from domain.vocabulary import SeriesKind
from edmd_flight.formats.mscons.outline import Outline, last_before
from edmd_flight.formats.mscons.syntax import ABSENT, Segments

_CANCELLING, _TYP2_DOCUMENT = "1", "Z83"
_KNOWN_VERSIONS = r"^2\.[234]"
_REFERENCE = r"^[\x20-\x7e\xa1-\xac\xae-\xff]{0,70}$"


@dataclass(frozen=True)
class Message:
    sender_mp_id: str | None
    document_number: str | None
    pid: int | None
    cancels: str | None
    """The number of the sender's document that it cancels."""
    is_typ2: bool
    """Whether its kind of document says so, with or without a PID."""

    @property
    def kind(self) -> SeriesKind | None:
        """Of the series that its values belong to, if it tells."""
        if self.pid and self.pid != CANCELLATION_PID:
            return kind_of(self.pid)
        return SeriesKind.TYP2 if self.is_typ2 else None


def read_messages(outline: Outline) -> list[Message]:
    segments, heads = outline.segments, outline.messages
    documents = outline.attached(heads, "BGM")
    senders = references(segments, outline.attached(heads, "NAD", "MS"), 2, 0)
    envelopes = references(segments, last_before(segments.tagged("UNB"), heads), 2, 0)
    pids = _pids(segments, outline.attached(heads, "RFF", "Z13"))

    cancelling = mask_of(pc.equal(segments.column(documents, 3), _CANCELLING))
    cancelling |= mask_of(pc.equal(pids, CANCELLATION_PID))
    cancelled = outline.attached(np.where(cancelling, heads, ABSENT), "RFF", "ACW")
    cancels = references(segments, cancelled, 1, 1)
    unnamed = cancelling & mask_of(cancels.is_null())
    segments.refuse_any(heads, unnamed, "this cancellation names no message in an RFF+ACW")

    senders, numbers = pc.coalesce(senders, envelopes), references(segments, documents, 2, 0)
    nameless = cancelling & mask_of(senders.is_null())
    segments.refuse_any(heads, nameless, "this cancellation names no sender in a NAD+MS")
    typ2 = pc.equal(segments.column(documents, 1), _TYP2_DOCUMENT)
    columns = (senders, numbers, pids, cancels, typ2)
    return list(map(Message, *(column.to_pylist() for column in columns)))


def versions_of(outline: Outline) -> list[str]:
    """The editions of the market's guide that the messages follow, such as 2.4c."""
    stated = outline.segments.column(outline.messages, 2, 4)
    plain = stated.filter(pc.match_substring_regex(stated, r"^[\w.]{1,6}$"))
    return sorted(plain.unique()[:10].to_pylist())


def version_warnings(outline: Outline) -> Iterator[str]:
    stated = outline.segments.column(outline.messages, 2, 4)
    for row in outline.messages[~mask_of(pc.match_substring_regex(stated, _KNOWN_VERSIONS))][:1]:
        yield f"{outline.segments.name(row)} is not of version 2.2 to 2.4, but was read like one"


def _pids(segments: Segments, rows: Ints) -> pa.Array:
    texts = segments.column(rows, 1, 1)
    is_pid = mask_of(pc.match_substring_regex(texts, r"^[1-9]\d{4}$"))
    segments.refuse_any(rows, (rows != ABSENT) & ~is_pid, "a Prüfidentifikator has five digits")
    pids = pc.if_else(is_pid, texts, None).cast(pa.int64())
    for pid in pids.drop_null().unique().to_pylist():
        try:
            if pid != CANCELLATION_PID:
                kind_of(pid)
        except InvalidInput as error:
            segments.refuse(rows[pids.index(pid).as_py()], str(error))
    return pids


def references(segments: Segments, rows: Ints, element: int, component: int) -> pa.Array:
    """Null where the field is empty."""
    texts = segments.column(rows, element, component)
    unfit = ~mask_of(pc.match_substring_regex(texts, _REFERENCE))
    segments.refuse_any(rows, unfit, "a reference has at most 70 printable characters")
    return pc.if_else(pc.equal(texts, ""), None, texts)
