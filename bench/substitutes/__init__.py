"""How close substitutes come to the values that were cut out, beside the published methods."""

from dataclasses import dataclass, replace

import numpy as np

from bench.report import Figure
from bench.rig import check
from bench.substitutes import direct, samples
from bench.substitutes.published import METHODS

LENGTHS = {"6 hours": 6, "a day": 24, "three days": 72}
OURS = "edmd"


@dataclass(frozen=True)
class Errors:
    """In % of the true energy: summed by gap, summed by slot, and with their signs."""

    energy: float
    slots: float
    bias: float
    gap_count: int


def measure(rig, fill=direct.fill):
    """`fill` takes tables of the known and the missing rows, and gives the missing rows' kWh."""
    households = samples.real_households()
    for length, hours in LENGTHS.items():
        yield from _figures(f"Households, {length}", errors_of(fill, households, hours), True)
    others = {
        "Households, second week": (households, {"week": 1}),
        "Households, end of the data": (households, {"is_at_end": True}),
        "Industry": (samples.industry(), {}),
        "PV feed-in": (samples.feed_in(), {}),
        "Generated gas": (samples.generated_gas(), {}),
    }
    for name, (sample, options) in others.items():
        for length, hours in LENGTHS.items():
            yield from _figures(f"{name}, {length}", errors_of(fill, sample, hours, **options))


def errors_of(fill, sample, hours, week=2, is_at_end=False):
    """Each method's errors over gaps that begin on every day of a week, cut one at a time.

    Gaps shorter than a day are laid end to end. A gap counts if every method can fill it.
    """
    size = hours * sample.per_day // 24
    stop = min((week + 1) * 7 * sample.per_day, sample.kwh.shape[1] - size + 1)
    truths, estimates = [], []
    for first in range(week * 7 * sample.per_day, stop, min(size, sample.per_day)):
        gap = np.arange(first, first + size)
        truth = sample.kwh[:, gap]
        is_missing = np.zeros(sample.kwh.shape, bool)
        is_missing[:, gap] = ~np.isnan(truth).any(axis=1, keepdims=True)
        if not is_missing.any():
            continue
        holed = replace(sample, kwh=sample.kwh.copy())
        holed.kwh[:, first : None if is_at_end else first + size] = np.nan
        ours = fill(holed.rows(~np.isnan(holed.kwh)), holed.rows(is_missing))
        check(not np.isnan(ours).any(), "a gap was left open")
        cut = is_missing[:, first]
        published = [method(holed, gap)[cut] for method in METHODS.values()]
        truths.append(truth[cut])
        estimates.append(np.array([ours.reshape(-1, size), *published]))
    truth, estimate = np.concatenate(truths), np.concatenate(estimates, axis=1)
    is_filled = ~np.isnan(estimate).any(axis=(0, 2))
    shares = 100 * (estimate - truth)[:, is_filled] / truth[is_filled].sum()
    return {
        name: Errors(abs(share.sum(axis=1)).sum(), abs(share).sum(), share.sum(), len(share))
        for name, share in zip([OURS, *METHODS], shares, strict=True)
    }


def _figures(name, errors, has_targets=False):
    ours = errors[OURS]
    for field, label, target in (("energy", "energy", 0.8), ("slots", "slot", 1)):
        own = getattr(ours, field)
        best, method = min((getattr(errors[method], field), method) for method in METHODS)
        yield Figure(
            f"{name}: {label} error ÷ the best published",
            own / best,
            "×",
            f"{own:.1f} % against {best:.1f} % ({method})",
            at_most=target if has_targets else None,
        )
    detail = f"{ours.bias:+.1f} % over {ours.gap_count:,} gaps"
    yield Figure(f"{name}: bias", abs(ours.bias), " %", detail, at_most=5 if has_targets else None)
