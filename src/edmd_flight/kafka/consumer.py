"""Consumes the topic in batches. An offset is committed only after its batch is durable."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachetools import TTLCache
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from domain.errors import SetupError, Unavailable
from edmd_flight.app.use_case import App
from edmd_flight.config.integrations import KafkaIngestConfig
from edmd_flight.kafka.records import store_messages

log = logging.getLogger(__name__)

MAX_BATCH_BYTES = 32 * 2**20
LINGER_SECS = 0.1
"""How long a batch waits for more records."""
LAG_INTERVAL_SECS = 5
REPORT_INTERVAL_SECS = 30
FIRST_PAUSE_SECS, MAX_PAUSE_SECS = 0.2, 10
GRACE_SECS = 10


@dataclass
class Progress:
    """For monitoring. Any thread may read it."""

    stored_records: int = 0
    skipped_records: int = 0
    """Poison: records that can never be stored."""
    lag: dict[int, int] = field(default_factory=dict)
    """For each partition that this server has, the records behind its committed offset."""


@contextmanager
def consume_kafka(app: App) -> Iterator[Progress | None]:
    """Yields None unless it is enabled. The brokers need not be up yet."""
    if not app.config.kafka_ingest.enabled:
        yield None
        return
    drain = _Drain(app)
    thread = threading.Thread(target=drain.run, name="kafka", daemon=True)
    thread.start()
    try:
        yield drain.progress
    finally:
        drain.stopping.set()
        thread.join(GRACE_SECS)


def check_kafka(config: KafkaIngestConfig) -> None:
    """Raises `SetupError` if the library refuses a property. Contacts no broker."""
    if config.enabled:
        with _setting_up():
            Consumer(_settings(config) | {"bootstrap.servers": ""}, logger=log).close()


@contextmanager
def _setting_up() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise SetupError(f"kafka_ingest: {error.args[0].str()}") from None


class _Drain:
    def __init__(self, app: App) -> None:
        self.progress, self.stopping = Progress(), threading.Event()
        self._app = app
        self._batch: list[Message] = []
        self._lag_due = 0.0
        self._reported: TTLCache[int, bool] = TTLCache(maxsize=256, ttl=REPORT_INTERVAL_SECS)
        self._consumer = self._subscribed()

    def run(self) -> None:
        while True:
            try:
                self._consume()
            except Exception:
                log.exception("The Kafka consumer failed, and starts again at its last commit")
            self._batch.clear()
            self._consumer.close()
            if self.stopping.wait(MAX_PAUSE_SECS):
                return
            self._consumer = self._subscribed()

    def _subscribed(self) -> Consumer:
        config = self._app.config.kafka_ingest
        with _setting_up():
            consumer = Consumer(_settings(config) | {"error_cb": self._report}, logger=log)
            consumer.subscribe(
                [config.topic],
                # What was read is finished first, so that the next owner begins after it.
                on_revoke=lambda *_: self._finish_batch(),
                on_lost=lambda *_: self._finish_batch(),
            )
        return consumer

    def _consume(self) -> None:
        while not self.stopping.is_set():
            self._fill_batch()
            self._finish_batch()
            self._measure_lag()

    def _fill_batch(self) -> None:
        deadline, size = time.monotonic() + LINGER_SECS, 0
        most = self._app.config.kafka_ingest.max_batch_records
        while len(self._batch) < most and size < MAX_BATCH_BYTES:
            message = self._consumer.poll(max(deadline - time.monotonic(), 0))
            if message is None:
                return
            if (error := message.error()) is None:
                self._batch.append(message)
                size += len(message)
            elif error.fatal():
                raise KafkaException(error)
            else:
                self._report(error)
                return

    def _report(self, error: KafkaError) -> None:
        """While a broker is down, the same error comes many times a second."""
        if error.code() not in self._reported:
            self._reported[error.code()] = True
            log.warning("Kafka reports: %s", error.str())

    def _finish_batch(self) -> None:
        """One that is not stored stays, so that no later offset is ever committed without it."""
        if self._batch and self._store(self._batch):
            self._commit(self._batch)
            self._batch.clear()

    def _store(self, batch: list[Message]) -> bool:
        """Tries until it succeeds, or the server stops."""
        pause_secs = FIRST_PAUSE_SECS
        while True:
            try:
                refusals = store_messages(self._app, batch)
                break
            except Unavailable as error:
                log.warning("Kafka's records will be tried again: %s", error)
            except Exception:
                log.exception("Kafka's records could not be stored, and will be tried again")
            if self.stopping.wait(pause_secs):
                return False
            pause_secs = min(2 * pause_secs, MAX_PAUSE_SECS)
            self._measure_lag()
        for place, refusal in refusals.items():
            log.warning("Skipped the Kafka record %s: %s", place, refusal)
        self.progress.stored_records += len(batch) - len(refusals)
        self.progress.skipped_records += len(refusals)
        return True

    def _commit(self, batch: list[Message]) -> None:
        lasts = {message.partition(): message for message in batch}
        offsets = [
            TopicPartition(last.topic() or "", last.partition() or 0, (last.offset() or 0) + 1)
            for last in lasts.values()
        ]
        try:
            self._consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            log.warning("Stored records may be read again, to no effect: %s", error.args[0].str())

    def _measure_lag(self) -> None:
        if time.monotonic() >= self._lag_due:
            try:
                self.progress.lag = _lag_of(self._consumer)
            except KafkaException as error:
                log.warning("Kafka's lag is not known: %s", error.args[0].str())
            self._lag_due = time.monotonic() + LAG_INTERVAL_SECS


def _settings(config: KafkaIngestConfig) -> dict[str, object]:
    return {
        "client.id": "edmd",
        "auto.offset.reset": "earliest",
        "partition.assignment.strategy": "cooperative-sticky",
        # A full queue stops fetching for this long; by default, for a whole second.
        "fetch.queue.backoff.ms": 20,
        "enable.metrics.push": False,
        # Errors reach the log through their callback.
        "log_level": 2,
        **{key: value.get_secret_value() for key, value in config.properties.items()},
        "bootstrap.servers": config.bootstrap_servers,
        "group.id": config.group_id,
        "enable.auto.commit": False,
    }


def _lag_of(consumer: Consumer) -> dict[int, int]:
    if not (own := consumer.assignment()):
        return {}

    def offsets_at(edge: int) -> dict[int, int]:
        asked = [TopicPartition(one.topic, one.partition, edge) for one in own]
        return {one.partition: one.offset for one in consumer.offsets_for_times(asked, timeout=2)}

    firsts, ends = offsets_at(OFFSET_BEGINNING), offsets_at(OFFSET_END)
    return {
        one.partition: max(ends[one.partition] - max(one.offset, firsts[one.partition]), 0)
        for one in consumer.committed(own, timeout=2)
    }
