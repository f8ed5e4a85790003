"""The verdict on a stretch of one series, drawn from the findings on its intervals."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from domain.arrangement import split_overridden
from domain.grades import grade
from domain.runs import Runs
from domain.validation.hampel import hampel_outliers
from domain.vocabulary import DOUBTS, Finding, Grade


@dataclass(frozen=True)
class Verdict:
    from_us: int
    to_us: int
    grade: Grade
    interval_count: int
    billable_us: int
    findings: dict[str, int]
    hampel_outliers: int
    billing_blocked: bool

    @property
    def coverage_pct(self) -> Decimal:
        """Rounded down, so that only a complete stretch has 100."""
        return Decimal(self.billable_us * 10_000 // (self.to_us - self.from_us)).scaleb(-2)


def assess(runs: Runs, from_us: int, to_us: int, sigma_floor: float) -> Verdict:
    """Coverage is judged over the whole stretch, however little of it the runs reach."""
    runs = runs.in_order().packed()
    billable = split_overridden(runs)[0].billable().spans.union()
    covered_us = np.minimum(billable.ends_us, to_us) - np.maximum(billable.starts_us, from_us)
    billable_us = int(np.maximum(covered_us, 0).sum())
    findings = runs.cells.findings
    found = int(np.bitwise_or.reduce(findings))
    letter = Grade(
        grade(np.array([found]), np.array([billable_us]), np.array([to_us - from_us]))[0]
    )
    outliers = hampel_outliers(runs.cells.values, runs.offsets[[0, -1]], np.array([sigma_floor]))
    return Verdict(
        from_us=from_us,
        to_us=to_us,
        grade=letter,
        interval_count=runs.interval_count,
        billable_us=billable_us,
        findings={
            str(finding.name): int(np.count_nonzero(findings & int(finding)))
            for finding in Finding
            if found & finding
        },
        hampel_outliers=int(np.count_nonzero(outliers)),
        billing_blocked=letter == Grade.F or bool(found & DOUBTS),
    )
