"""Sends an input as one or more deliveries, each stored once or not at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import flight

from edmd_client.channel import Channel
from edmd_client.errors import ConnectionLost, EdmdError, OutcomeUnknown, PartlyStored, Unavailable
from edmd_client.query import encode
from edmd_client.receipts import DeliveryReceipt, Receipt
from edmd_client.retry import RetryPolicy
from edmd_client.splitting import split_messages


@dataclass
class Upload:
    """The state of one `put`."""

    channel: Channel
    retry: RetryPolicy
    session_id: str
    command: dict[str, object]
    message_bytes: int
    on_progress: Callable[[int], object]
    _receipts: list[DeliveryReceipt] = field(default_factory=list, init=False)
    _rows_done: int = field(default=0, init=False)
    _in_doubt: bool = field(default=False, init=False)

    def send(self, deliveries: Iterable[pa.Table]) -> Receipt:
        with self._reporting_earlier_deliveries():
            for delivery in deliveries:
                self._receipts.append(self._deliver(delivery))
                self._rows_done += delivery.num_rows
        return Receipt.total(self.session_id, self._receipts)

    def _deliver(self, delivery: pa.Table) -> DeliveryReceipt:
        # The first delivery bears the plain id. So another input under the same id is refused
        # as a conflict, however either of them is split.
        number = len(self._receipts) + 1
        session_id = self.session_id if number == 1 else f"{self.session_id}#{number}"
        reply = self.send_whole(delivery, session_id)
        return DeliveryReceipt.parse(reply, session_id, first_row=self._rows_done)

    def send_whole(self, delivery: pa.Table, session_id: str) -> bytes:
        """As one stream. Returns the server's reply."""
        # With `rows`, the server refuses a stream that ends early, even if it ends cleanly.
        command = encode(self.command | {"session_id": session_id, "rows": delivery.num_rows})
        self._in_doubt = False
        try:
            return self.retry.run(lambda: self._attempt(command, delivery))
        except Unavailable as error:
            if self._in_doubt and not self.command["validate_only"]:
                raise self._outcome_unknown(error) from error
            raise

    def _attempt(self, command: bytes, delivery: pa.Table) -> bytes:
        descriptor = flight.FlightDescriptor.for_command(command)
        with self.channel.typed_errors():
            writer, replies = self.channel.flight.do_put(
                descriptor, delivery.schema, self.channel.options
            )
        try:
            self._write(writer, delivery)
        except BaseException:
            _abort(writer)
            raise
        try:
            return self._commit(writer, replies)
        except (ConnectionLost, OutcomeUnknown):
            self._in_doubt = True
            raise

    def _write(self, writer: flight.FlightStreamWriter, delivery: pa.Table) -> None:
        rows_sent = self._rows_done
        for message in split_messages(delivery, self.message_bytes):
            with self.channel.typed_errors():
                writer.write_batch(message)
            rows_sent += message.num_rows
            self.on_progress(rows_sent)

    def _commit(
        self, writer: flight.FlightStreamWriter, replies: flight.FlightMetadataReader
    ) -> bytes:
        # A refusal shows only as a missing reply. Closing the writer raises it.
        with self.channel.typed_errors(), writer:
            writer.done_writing()
            reply = replies.read()
        if reply is None:
            raise ConnectionLost(f"{self.channel.url} ended the call without a receipt")
        return bytes(reply)

    def _outcome_unknown(self, cause: Unavailable) -> OutcomeUnknown:
        error = OutcomeUnknown(
            f"the delivery may or may not be stored ({cause}); "
            f"sending the same input with session_id {self.session_id!r} settles it"
        )
        error.session_id = self.session_id
        return error

    @contextmanager
    def _reporting_earlier_deliveries(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not self._receipts:
                raise
            where = f"the delivery that counts its rows from row {self._rows_done:,} of the input"
            if self.command["validate_only"]:
                if isinstance(error, EdmdError):
                    error.args = (f"{error} (in {where})",)
                raise
            stored = (
                f"the first {self._rows_done:,} rows are stored under session_id "
                f"{self.session_id!r}"
            )
            if not isinstance(error, Exception):
                error.add_note(stored)
                raise
            message = f"{stored}, but {where} failed: {error}"
            raise PartlyStored(message, Receipt.total(self.session_id, self._receipts)) from error


def _abort(writer: flight.FlightStreamWriter) -> None:
    """pyarrow can only end a stream cleanly, so first ask the server to refuse it."""
    with suppress(pa.ArrowException, flight.FlightError, OSError), writer:
        writer.write_metadata(b"abort")
