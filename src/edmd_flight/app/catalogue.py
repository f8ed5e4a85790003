"""The use cases whose request and result are models, by name. Doors derive their methods here."""

from typing import Any

from edmd_flight.app import (
    acceptance,
    audit,
    bo4e,
    confirmations,
    corrections,
    deliveries,
    erasure,
    latest,
    orders,
    orders_lists,
    orders_steps,
    quality,
    substitutes,
    withdrawal,
)
from edmd_flight.app.models import Model
from edmd_flight.app.settlement import (
    billing,
    communities,
    diffs,
    explanations,
    feed_in,
    forecast,
    freezes,
    gas_quality,
    grid_loss,
    groups,
    imbalance,
    location_summaries,
    master_data,
    resampling,
    virtual_meters,
)
from edmd_flight.app.use_case import UseCase

_SUBJECTS = (
    billing,
    bo4e,
    diffs,
    explanations,
    feed_in,
    freezes,
    forecast,
    gas_quality,
    grid_loss,
    imbalance,
    location_summaries,
    resampling,
    groups,
    virtual_meters,
    communities,
    acceptance,
    audit,
    confirmations,
    corrections,
    deliveries,
    erasure,
    latest,
    master_data,
    orders,
    orders_lists,
    orders_steps,
    quality,
    substitutes,
    withdrawal,
)

USE_CASES: dict[str, UseCase[Any, Any]] = {
    case.name: case
    for subject in _SUBJECTS
    for case in vars(subject).values()
    if isinstance(case, UseCase)
    and issubclass(case.result_type, Model)
    and issubclass(case.request_type, Model)
}
