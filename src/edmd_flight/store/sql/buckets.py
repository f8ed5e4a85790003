"""Describes the warehouse in the terms of DataFusion's object stores."""

from urllib.parse import quote, urlsplit

from edmd_flight.config import ArchiveConfig
from edmd_flight.store.sql.messages import Bucket


def file_url(warehouse_url: str) -> str:
    """The warehouse gives a path as it stands, but DataFusion percent-decodes it."""
    return quote(warehouse_url, safe="/:@")


def bucket_of(root_url: str, config: ArchiveConfig) -> Bucket | None:
    """None for a folder."""
    root = urlsplit(root_url)
    options: dict[str, str | bool | None]
    match root.scheme:
        case "s3":
            key, secret = config.access_key_id, config.secret_access_key
            options = {
                "bucket_name": root.netloc,
                "region": config.s3_region,
                "endpoint": config.endpoint_url,
                "allow_http": (config.endpoint_url or "").startswith("http:"),
                "access_key_id": key.get_secret_value() if key else None,
                "secret_access_key": secret.get_secret_value() if secret else None,
            }
        case "gs":
            options = {"bucket_name": root.netloc}
        case "abfss":
            account = (root.hostname or "").partition(".")[0]
            options = {"container_name": root.username, "account": account}
        case _:
            return None
    return Bucket(root.scheme, root.netloc.rpartition("@")[2], options)
