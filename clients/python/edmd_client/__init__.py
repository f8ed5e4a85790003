"""A client for the edmd meter data server."""

from edmd_client.client import Client, Limits
from edmd_client.errors import (
    EdmdError,
    FailedPrecondition,
    InvalidInput,
    LimitExceeded,
    NotFound,
    OutcomeUnknown,
    PartlyStored,
    PermissionDenied,
    RateLimited,
    SessionConflict,
    Unauthenticated,
    Unavailable,
)
from edmd_client.query import Query
from edmd_client.reading import BatchStream
from edmd_client.receipts import DeliveryReceipt, Problem, Receipt
from edmd_client.retry import RetryPolicy
from edmd_client.sql import SqlResult

__all__ = [
    "BatchStream",
    "Client",
    "DeliveryReceipt",
    "EdmdError",
    "FailedPrecondition",
    "InvalidInput",
    "LimitExceeded",
    "Limits",
    "NotFound",
    "OutcomeUnknown",
    "PartlyStored",
    "PermissionDenied",
    "Problem",
    "Query",
    "RateLimited",
    "Receipt",
    "RetryPolicy",
    "SessionConflict",
    "SqlResult",
    "Unauthenticated",
    "Unavailable",
]
