CREATE TABLE archives (
    tenant        text COLLATE "C" PRIMARY KEY REFERENCES tenants,
    -- Random, so that two databases given the same warehouse never sweep up each other's files.
    folder        text NOT NULL,
    -- Where the warehouse was when the Iceberg metadata, whose paths are absolute, was written.
    warehouse_url text,
    -- Only the maintenance cycle with this number may commit.
    cycle         bigint NOT NULL DEFAULT 0,
    cycle_us      bigint NOT NULL,
    -- Intervals that start before this belong in the cold tier.
    watermark_us  bigint,
    -- The dimension tables show everything that was recorded up to this instant.
    published_us  bigint NOT NULL DEFAULT 0
);

-- Paths here and below are relative to the warehouse, so that it can be moved.
CREATE TABLE iceberg_tables (
    tenant             text COLLATE "C" NOT NULL,
    table_name         text COLLATE "C" NOT NULL,
    metadata           text NOT NULL,
    metadata_path      text NOT NULL,
    manifest_list_path text NOT NULL,
    manifest_path      text,
    PRIMARY KEY (tenant, table_name)
);

-- What the manifests say, so that a read or a write can plan without the object store.
CREATE TABLE data_files (
    tenant       text COLLATE "C" NOT NULL,
    path         text COLLATE "C" NOT NULL,
    table_name   text COLLATE "C" NOT NULL,
    -- Counted from January 1970.
    month        bigint NOT NULL,
    row_count    bigint NOT NULL CHECK (row_count > 0),
    size_bytes   bigint NOT NULL,
    -- These describe files of claims, and are zero for the dimension tables.
    first_series bigint NOT NULL,
    last_series  bigint NOT NULL,
    start_us     bigint NOT NULL,
    end_us       bigint NOT NULL,
    checksum     bigint NOT NULL,
    footer_crc   bigint NOT NULL,
    PRIMARY KEY (tenant, path)
);

-- Files that no table holds any more, and that a read which began earlier may still be using.
CREATE TABLE retired_files (
    tenant     text COLLATE "C" NOT NULL,
    path       text COLLATE "C" NOT NULL,
    retired_us bigint NOT NULL,
    PRIMARY KEY (tenant, path)
);

CREATE TABLE archived_series (
    tenant    text COLLATE "C" NOT NULL,
    series_id bigint NOT NULL,
    -- No archived claim of the series ends later.
    until_us  bigint NOT NULL,
    -- Nothing recorded later has had a say in which of them are in force.
    as_of_us  bigint NOT NULL,
    PRIMARY KEY (tenant, series_id)
) WITH (fillfactor = 50);

-- Where a withdrawal may have changed which archived claims are in force. A row is shaped like a
-- tile with no values, and the archiver treats it as one. `turn` is drawn from `part_ids`.
CREATE TABLE stale_ranges (
    tenant   text COLLATE "C" NOT NULL,
    block    bigint NOT NULL,
    members  bigint NOT NULL CHECK (members <> 0),
    turn     bigint NOT NULL,
    start_us bigint NOT NULL,
    end_us   bigint NOT NULL CHECK (end_us > start_us)
);

CREATE INDEX stale_ranges_by_block ON stale_ranges (tenant, block);

-- Everything that the archiver has yet to deal with.
CREATE VIEW unarchived AS
    SELECT tenant, block, members, part_id AS turn, start_us, end_us,
           slots * bit_count(members::bit(64)) AS intervals
    FROM tiles
    UNION ALL
    SELECT tenant, block, members, turn, start_us, end_us, 0 FROM stale_ranges;

CREATE INDEX parts_by_delivery ON parts (tenant, delivery_id);
CREATE INDEX withdrawn_parts ON parts (tenant, withdrawn_us) WHERE withdrawn_us IS NOT NULL;
