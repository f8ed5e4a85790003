-- An earlier edmd would calculate a settlement's intervals by its own rules, and misread its digests.
ALTER TABLE edmd_migrations ALTER format SET DEFAULT 2;

ALTER TABLE settlements
    ADD digest_version integer NOT NULL DEFAULT 1,
    -- False for one of format 1, until a background job has gone through its lines.
    ADD intervals_stored boolean NOT NULL DEFAULT false;

CREATE INDEX settlements_awaiting_upgrade ON settlements (settlement_id) WHERE NOT intervals_stored;

ALTER TABLE settlement_lines
    -- These are null under digest version 1. A register is spelt as in '1=600.000000'.
    ADD block_reasons      text[],
    ADD ht_kwh             text,
    ADD nt_kwh             text,
    ADD tariffs            text[],
    ADD spitzenleistung_kw text,
    ADD peak_at            bigint,
    ADD reactive_kvarh     text,
    ADD reactive_registers text[],
    -- If set, the line's intervals are this series' billable values that start in the line's time
    -- and were in force at the settlement's instant.
    ADD series_id          bigint;

-- The intervals of all other lines. Equal ones are stored once, and a row names no location.
CREATE TABLE settlement_intervals (
    tenant           text COLLATE "C" NOT NULL,
    intervals_digest text COLLATE "C" NOT NULL,
    packed           bytea NOT NULL,
    PRIMARY KEY (tenant, intervals_digest)
);

-- It is compressed already.
ALTER TABLE settlement_intervals ALTER packed SET STORAGE EXTERNAL;
