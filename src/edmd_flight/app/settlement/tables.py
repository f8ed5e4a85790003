"""The tables of figures, by the name that a Flight ticket gives."""

from typing import Any

import pyarrow as pa

from domain.settlement.billing import BILLING_PERIODS
from domain.settlement.master_rows import MASTER_DATA
from edmd_flight.app.settlement.billing import read_billing_periods
from edmd_flight.app.settlement.master_data import read_master_data
from edmd_flight.app.settlement.queries import Figures
from edmd_flight.app.use_case import UseCase

FIGURE_TABLES: dict[str, tuple[UseCase[Any, Figures], pa.Schema]] = {
    "billing_periods": (read_billing_periods, BILLING_PERIODS),
    "master_data": (read_master_data, MASTER_DATA),
}
