"""Shows the consumer's progress among the server's metrics."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from edmd_flight.kafka.consumer import Progress


class _Collector:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def collect(self) -> Iterator[Metric]:
        records = CounterMetricFamily("edmd_kafka_records", "Records consumed.", labels=["outcome"])
        records.add_metric(["stored"], self._progress.stored_records)
        records.add_metric(["skipped"], self._progress.skipped_records)
        meaning = "Records behind the committed offset, for this server's partitions."
        lag = GaugeMetricFamily("edmd_kafka_lag_records", meaning, labels=["partition"])
        for partition, behind in self._progress.lag.items():
            lag.add_metric([str(partition)], behind)
        yield from (records, lag)


@contextmanager
def reporting(progress: Progress) -> Iterator[None]:
    collector = _Collector(progress)
    REGISTRY.register(collector)
    try:
        yield
    finally:
        REGISTRY.unregister(collector)
