"""A month's settlement on Apache Spark, read from the archive through the Iceberg REST catalog."""

from edmd_spark.server import Refused, Server
from edmd_spark.settlement import Month

__all__ = ["Month", "Refused", "Server"]
