CREATE TABLE gateways (
    tenant     text COLLATE "C" NOT NULL,
    malo_id    text COLLATE "C" NOT NULL,
    position   bigint GENERATED ALWAYS AS IDENTITY,
    status     text NOT NULL,
    -- JSON: the gateway as it was last registered.
    session    text NOT NULL,
    -- JSON: for each certificate, the tier of the last warning of its expiry.
    warned     text NOT NULL DEFAULT '{}',
    updated_us bigint NOT NULL,
    checked_us bigint NOT NULL,
    PRIMARY KEY (tenant, malo_id)
);

CREATE INDEX gateways_in_order ON gateways (tenant, position);
CREATE INDEX gateways_by_check ON gateways (checked_us);

-- One row from the check that first finds an issue to the one that no longer does.
CREATE TABLE gateway_issues (
    tenant         text COLLATE "C" NOT NULL,
    malo_id        text COLLATE "C" NOT NULL,
    issue_id       bigint GENERATED ALWAYS AS IDENTITY,
    device_id      text NOT NULL,
    issue_type     text NOT NULL,
    severity       text NOT NULL CHECK (severity IN ('CRITICAL', 'WARNING')),
    description    text NOT NULL,
    cert_serial    text,
    cert_type      text,
    days_to_expiry bigint,
    channel_id     text,
    detected_us    bigint NOT NULL,
    resolved_us    bigint,
    PRIMARY KEY (tenant, malo_id, issue_id),
    FOREIGN KEY (tenant, malo_id) REFERENCES gateways ON DELETE CASCADE
);
