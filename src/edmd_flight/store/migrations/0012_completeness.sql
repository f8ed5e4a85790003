-- All of this follows from readings and master data. A survey rebuilds it once a tenant's rows are
-- deleted from all five tables.
CREATE TABLE completeness_surveys (
    tenant        text COLLATE "C" PRIMARY KEY REFERENCES tenants,
    -- Counts the changes to the other tables. A survey commits only if there was none since it began.
    turn          bigint NOT NULL DEFAULT 0,
    -- They reflect everything that was recorded up to this instant.
    as_of_us      bigint NOT NULL DEFAULT 0,
    -- The settings by which they were judged.
    policy        text NOT NULL DEFAULT '',
    -- The earliest of the tracks' reviews.
    review_us     bigint NOT NULL DEFAULT 0,
    rest_until_us bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);

CREATE TABLE completeness_tracks (
    tenant     text COLLATE "C" NOT NULL,
    malo_id    text COLLATE "C" NOT NULL,
    sparte     smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    direction  text COLLATE "C" NOT NULL CHECK (direction IN ('import', 'export')),
    -- Each is three little-endian int64: its kind, start and end.
    stretches  bytea NOT NULL CHECK (length(stretches) % 24 = 0),
    cadence_us bigint NOT NULL,
    typical_kw float8,
    overdue    boolean NOT NULL,
    -- When the passing of time alone changes how it stands.
    review_us  bigint NOT NULL,
    PRIMARY KEY (malo_id, tenant, sparte, direction)
);

CREATE INDEX completeness_tracks_by_review ON completeness_tracks (tenant, review_us);

CREATE TABLE completeness_items (
    tenant           text COLLATE "C" NOT NULL,
    malo_id          text COLLATE "C" NOT NULL,
    sparte           smallint NOT NULL,
    direction        text COLLATE "C" NOT NULL,
    cause            text COLLATE "C" NOT NULL,
    stake_wh         bigint,
    start_us         bigint NOT NULL,
    end_us           bigint NOT NULL,
    stretch_count    bigint NOT NULL,
    duration_us      bigint NOT NULL,
    longest_start_us bigint NOT NULL,
    longest_end_us   bigint NOT NULL,
    heard_until_us   bigint NOT NULL,
    -- The lowest comes first. Unconfirmed values can be billed, so they follow all that cannot.
    rank             bigint NOT NULL GENERATED ALWAYS AS (
        (cause = 'UNCONFIRMED')::int * (1::bigint << 60) - coalesce(stake_wh, -1)
    ) STORED,
    PRIMARY KEY (malo_id, tenant, sparte, direction, cause)
);

CREATE INDEX completeness_items_by_rank
    ON completeness_items (tenant, cause, sparte, rank, malo_id, direction);

CREATE TABLE completeness_totals (
    tenant         text COLLATE "C" NOT NULL,
    sparte         smallint NOT NULL,
    cause          text COLLATE "C" NOT NULL,
    item_count     bigint NOT NULL,
    stake_wh       numeric NOT NULL,
    PRIMARY KEY (tenant, sparte, cause)
);

-- By how much each of the portfolio's figures differs from the day before. Days count from 1970.
CREATE TABLE completeness_steps (
    tenant            text COLLATE "C" NOT NULL,
    day               bigint NOT NULL,
    sparte            smallint NOT NULL,
    complete_count    bigint NOT NULL,
    unconfirmed_count bigint NOT NULL,
    pending_count     bigint NOT NULL,
    incomplete_count  bigint NOT NULL,
    blocked_count     bigint NOT NULL,
    received_ticks    bigint NOT NULL,
    missing_ticks     bigint NOT NULL,
    PRIMARY KEY (tenant, day, sparte)
) WITH (fillfactor = 50);

-- A survey finds the formulas that have changed since the last one.
CREATE INDEX formulas_by_recording ON formulas (tenant, recorded_us);
CREATE INDEX replaced_formulas ON formulas (tenant, replaced_us) WHERE replaced_us IS NOT NULL;
