-- A frozen settlement never changes, but for the ids that an erasure strikes from it.
CREATE TABLE settlements (
    tenant        text COLLATE "C" NOT NULL,
    settlement_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name          text COLLATE "C" NOT NULL,
    from_us       bigint NOT NULL,
    to_us         bigint NOT NULL CHECK (to_us > from_us),
    gas_from_us   bigint NOT NULL,
    gas_to_us     bigint NOT NULL CHECK (gas_to_us > gas_from_us),
    as_of_us      bigint NOT NULL,
    -- Whether the request gave that instant, or left it to the server.
    as_of_stated  boolean NOT NULL,
    -- Null for all of them.
    sparte        smallint CHECK (sparte BETWEEN 0 AND 3),
    -- Empty for the whole portfolio.
    malo_ids      text[] COLLATE "C" NOT NULL,
    -- As JSON.
    totals        text NOT NULL,
    digest        text NOT NULL,
    actor         text NOT NULL,
    frozen_us     bigint NOT NULL,
    UNIQUE (tenant, name)
);

-- Decimals are kept as the text that was digested.
CREATE TABLE settlement_lines (
    tenant           text COLLATE "C" NOT NULL,
    settlement_id    bigint NOT NULL,
    line             bigint NOT NULL,
    malo_id          text COLLATE "C" NOT NULL,
    sparte           text NOT NULL,
    direction        text NOT NULL,
    unit             text NOT NULL,
    dtm_from         bigint NOT NULL,
    dtm_to           bigint NOT NULL CHECK (dtm_to > dtm_from),
    supplier         text,
    balancing_group  text,
    total_kwh        text NOT NULL,
    interval_count   bigint NOT NULL,
    coverage_pct     text NOT NULL,
    quality          text,
    billing_blocked  boolean NOT NULL,
    intervals_digest text NOT NULL,
    -- An erasure deletes it, and then nobody can tell which id the commitment is to.
    salt             text,
    commitment       text NOT NULL,
    line_digest      text NOT NULL,
    PRIMARY KEY (settlement_id, line)
);

CREATE INDEX settlement_lines_by_location ON settlement_lines (malo_id, tenant);

-- Whatever was recorded up to this instant and changes the settlement has been announced.
CREATE TABLE settlement_cursors (
    tenant        text COLLATE "C" NOT NULL,
    settlement_id bigint PRIMARY KEY REFERENCES settlements,
    announced_us  bigint NOT NULL
) WITH (fillfactor = 10);

-- These find what has changed since a cursor, and the parts that straddle a period's edge.
CREATE INDEX parts_by_time ON parts USING gist (int8range(start_us, end_us));
CREATE INDEX acceptances_by_recording ON acceptances (tenant, recorded_us);
CREATE INDEX master_data_by_recording ON master_data (tenant, recorded_us);
CREATE INDEX replaced_master_data ON master_data (tenant, replaced_us) WHERE replaced_us IS NOT NULL;
