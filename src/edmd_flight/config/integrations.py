"""The sections for the archive, for background jobs and for neighbouring systems."""

from typing import Annotated, Self

from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from edmd_flight.config.section import Secret, Section, WebUrl, require_scheme

_STORAGE_SCHEMES = ("file", "memory", "s3", "minio", "r2", "gs", "abfss")

StorageUri = Annotated[str, AfterValidator(lambda uri: require_scheme(uri, _STORAGE_SCHEMES))]


class ArchiveConfig(Section):
    enabled: bool = False
    storage_uri: StorageUri | None = None
    region: str | None = None
    endpoint_url: WebUrl | None = None
    access_key_id: Secret | None = None
    secret_access_key: Secret | None = None
    settlement_lag_days: NonNegativeInt = 7
    partition_step_days: PositiveInt = 1
    archival_step_days: PositiveInt = 1
    cold_file_target_mib: PositiveInt = 512
    maintenance_interval_secs: PositiveFloat = 3600


class MarktdConfig(Section):
    url: WebUrl
    api_key: Secret


class WebhookConfig(Section):
    inbound_secret: Secret | None = None
    erp_webhook_url: WebUrl | None = None
    erp_webhook_secret: Secret | None = None


class SubscriptionConfig(Section):
    webhook_url: WebUrl | None = None
    subscriber_id: str = "edmd"
    event_types: tuple[str, ...] = (
        "de.mako.process.initiated",
        "de.mako.process.completed",
        "de.mako.edifact.inbound",
    )


class OtelConfig(Section):
    endpoint: WebUrl | None = None


class KafkaIngestConfig(Section):
    enabled: bool = False
    bootstrap_servers: str | None = None
    topic: str = "edmd.meter-reads"
    group_id: str = "edmd-ingest"
    message_hmac_secret: Secret | None = None

    @model_validator(mode="after")
    def _has_servers(self) -> Self:
        if self.enabled and not self.bootstrap_servers:
            raise ValueError("bootstrap_servers is required when enabled is true")
        return self


class ConfirmationConfig(Section):
    enabled: bool = True
    deadline_weeks: PositiveInt = 8
