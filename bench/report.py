"""Measured figures, their targets, and the table that shows them."""

import statistics
import time
from dataclasses import dataclass

REPEATS = 3


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self):
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def target(self):
        if self.at_least is not None:
            return f"≥ {self.at_least:g}{self.unit}"
        return "" if self.at_most is None else f"≤ {self.at_most:g}{self.unit}"


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work, repeats=REPEATS):
    return statistics.median(seconds(work) for _ in range(repeats))


def millions(rate):
    return f"{rate / 1e6:.2f} M/s"


def print_report(figures):
    print(report_table(figures))


def report_table(figures):
    rows = [
        [
            figure.name,
            f"{figure.value:.3g}{figure.unit}",
            figure.target + ("" if figure.met else " **missed**"),
            figure.detail,
        ]
        for figure in figures
    ]
    return markdown_table(["Figure", "Measured", "Target", "Behind it"], rows)


def markdown_table(header, rows):
    head, *body = (f"| {' | '.join(cells)} |" for cells in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])
