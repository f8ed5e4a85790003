"""Checks the tiers against each other and themselves. It changes nothing, and repairs nothing."""

from edmd_flight.store.fsck.checking import check_store
from edmd_flight.store.fsck.report import Report

__all__ = ["Report", "check_store"]
