-- marktd's events that could not be used, until an operator retries or dismisses them.
CREATE TABLE held_events (
    tenant      text COLLATE "C" NOT NULL,
    position    bigint GENERATED ALWAYS AS IDENTITY,
    held_id     text COLLATE "C" NOT NULL,
    received_us bigint NOT NULL,
    -- A digest of the body, by which the event is known when it is sent again.
    body_key    bytea NOT NULL,
    event_id    text NOT NULL,
    type        text NOT NULL,
    pid         integer,
    malo_id     text COLLATE "C" NOT NULL,
    reason      text NOT NULL,
    message     text NOT NULL,
    -- The event as JSON. It is empty if keeping it would have undone an erasure.
    body        text NOT NULL,
    PRIMARY KEY (tenant, position),
    UNIQUE (tenant, held_id),
    UNIQUE (tenant, body_key)
);
