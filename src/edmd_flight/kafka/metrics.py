"""Shows the consumer's lag among the server's metrics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY, Metric
from prometheus_client.core import GaugeMetricFamily

from edmd_flight.app.metrics import KAFKA_RECORDS

LAG_LIFETIME_SECS = 30


class Lag:
    """The latest measurement. It is left out once it is old, since an old 0 would mislead."""

    def __init__(self) -> None:
        self._latest: tuple[float, dict[int, int]] = (0.0, {})

    def set(self, records_by_partition: dict[int, int]) -> None:
        self._latest = (time.monotonic() + LAG_LIFETIME_SECS, records_by_partition)

    def collect(self) -> Iterator[Metric]:
        meaning = "Records behind the committed offset, for this server's partitions."
        lag = GaugeMetricFamily("edmd_kafka_lag_records", meaning, labels=["partition"])
        valid_until, records_by_partition = self._latest
        if time.monotonic() < valid_until:
            for partition, behind in records_by_partition.items():
                lag.add_metric([str(partition)], behind)
        yield lag


@contextmanager
def reporting(lag: Lag) -> Iterator[None]:
    # An alert on a rise misses the first loss unless its counter has been seen at 0.
    for outcome in ("stored", "repeated", "skipped", "expired"):
        KAFKA_RECORDS.labels(outcome)
    REGISTRY.register(lag)
    try:
        yield
    finally:
        REGISTRY.unregister(lag)
