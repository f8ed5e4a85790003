-- The answers to commands that came with a request id.
CREATE TABLE requests (
    tenant      text COLLATE "C" NOT NULL,
    request_key bytea NOT NULL,
    digest      bytea NOT NULL,
    -- The request id and the locations concerned. The digests would confirm a guess at these, so
    -- the row goes with the erasure of any of them.
    mentions    text NOT NULL,
    result      text NOT NULL,
    answered_us bigint NOT NULL,
    PRIMARY KEY (tenant, request_key)
);

-- An acceptance holds for as long as this value is the one in force, whoever states it.
CREATE TABLE acceptances (
    tenant       text COLLATE "C" NOT NULL,
    series_id    bigint NOT NULL,
    start_us     bigint NOT NULL,
    end_us       bigint NOT NULL CHECK (end_us > start_us),
    millionths   bigint NOT NULL,
    quality      smallint NOT NULL CHECK (quality BETWEEN 0 AND 7),
    recorded_us  bigint NOT NULL,
    actor        text NOT NULL,
    on_behalf_of text,
    reason       text NOT NULL,
    PRIMARY KEY (tenant, series_id, start_us, end_us, millionths)
);

-- The open rows of one series never overlap.
CREATE TABLE confirmations (
    tenant          text COLLATE "C" NOT NULL,
    confirmation_id bigint GENERATED ALWAYS AS IDENTITY,
    series_id       bigint NOT NULL,
    start_us        bigint NOT NULL,
    end_us          bigint NOT NULL CHECK (end_us > start_us),
    opened_us       bigint NOT NULL,
    closed_us       bigint,
    confirmed       boolean NOT NULL DEFAULT false CHECK (closed_us IS NOT NULL OR NOT confirmed),
    -- Whether the event that it is overdue has been queued.
    announced       boolean NOT NULL DEFAULT false,
    PRIMARY KEY (confirmation_id, tenant)
);

CREATE INDEX confirmations_by_series ON confirmations (series_id, tenant, end_us);

-- The verdict on a delivery is not here: it follows from the findings stored with its claims.
CREATE TABLE rescorings (
    tenant      text COLLATE "C" NOT NULL,
    series_id   bigint NOT NULL,
    start_us    bigint NOT NULL,
    end_us      bigint NOT NULL CHECK (end_us > start_us),
    assessed_us bigint NOT NULL,
    verdict     text NOT NULL,
    PRIMARY KEY (tenant, series_id, start_us, end_us)
);

-- Keys the digests of erased ids, so that they mean nothing outside this tenant.
ALTER TABLE tenants ADD erasure_key bytea NOT NULL
    DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid());

-- A tombstone says that a location was erased. Nothing in it points to that location's series.
CREATE TABLE tombstones (
    tenant       text COLLATE "C" NOT NULL,
    digest       bytea NOT NULL,
    erased_us    bigint NOT NULL,
    -- The location's intervals that start before this are refused.
    until_us     bigint NOT NULL,
    actor        text NOT NULL,
    on_behalf_of text,
    reason       text NOT NULL,
    PRIMARY KEY (tenant, digest, erased_us)
);

CREATE INDEX tombstones_by_time ON tombstones (tenant, until_us);

-- Events are queued by the transaction that causes them, and deleted once they are delivered.
CREATE TABLE outbox (
    tenant      text COLLATE "C" NOT NULL,
    position    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id    uuid NOT NULL DEFAULT gen_random_uuid(),
    event_type  text NOT NULL,
    -- The location, if the event is about just one.
    subject     text COLLATE "C",
    data        text NOT NULL,
    created_us  bigint NOT NULL DEFAULT now_us(),
    attempts    integer NOT NULL DEFAULT 0,
    next_try_us bigint NOT NULL DEFAULT 0
);
