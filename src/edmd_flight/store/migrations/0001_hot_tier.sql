-- Instants are microseconds since 1970 in UTC, as in the arrays that the server computes on.
CREATE FUNCTION now_us() RETURNS bigint
    LANGUAGE sql VOLATILE
    RETURN (extract(epoch FROM clock_timestamp()) * 1000000)::bigint;

CREATE TABLE tenants (
    tenant   text COLLATE "C" PRIMARY KEY,
    -- Everything recorded up to this instant is committed, and nothing more ever will be.
    clock_us bigint NOT NULL
) WITH (fillfactor = 10);

-- The only place that links readings to a location.
CREATE TABLE series (
    tenant    text COLLATE "C" NOT NULL,
    series_id bigint NOT NULL CHECK (series_id >= 0),
    kind      text COLLATE "C" NOT NULL,
    -- After an erasure, a pseudonym in lower case, which no request can name.
    malo_id   text COLLATE "C" NOT NULL,
    obis_code text COLLATE "C" NOT NULL,
    sparte    smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    -- The highest plausible power so far and its day, which V04 compares with.
    peak_kw   float8 NOT NULL DEFAULT 0,
    peak_day  integer NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, series_id),
    UNIQUE (malo_id, tenant, obis_code, kind)
) WITH (fillfactor = 80);

CREATE TABLE deliveries (
    tenant       text COLLATE "C" NOT NULL REFERENCES tenants,
    delivery_id  text COLLATE "C" NOT NULL,
    recorded_us  bigint NOT NULL,
    kind         text COLLATE "C" NOT NULL,
    -- A bit for each Sparte that it holds.
    spartes      smallint NOT NULL DEFAULT 0,
    -- The tenant's series with a lower id existed once this was recorded.
    series_count bigint NOT NULL DEFAULT 0,
    session_id   text,
    -- A digest of the session id, which stays unique if the id itself must be erased.
    session_key  bytea,
    content_hash bytea NOT NULL,
    source       text NOT NULL CHECK (source IN (
        'MSCONS', 'DIRECT_PUSH', 'DIRECT_GAS', 'API_IMPORT', 'IOT_PUSH',
        'AUTO_SUBSTITUTE', 'CORRECTION', 'MANUAL', 'ESTIMATED', 'VIRTUAL'
    )),
    actor        text NOT NULL,
    receipt      text NOT NULL,
    PRIMARY KEY (tenant, delivery_id),
    UNIQUE (tenant, recorded_us),
    UNIQUE (tenant, session_key)
);

CREATE SEQUENCE part_ids;

CREATE TABLE parts (
    tenant          text COLLATE "C" NOT NULL,
    part_id         bigint NOT NULL,
    delivery_id     text COLLATE "C" NOT NULL,
    version_us      bigint NOT NULL,
    -- The server's own substitutes lie beneath everything that was delivered.
    substitute      boolean NOT NULL,
    sender_mp_id    text COLLATE "C",
    document_number text COLLATE "C",
    pid             integer,
    method          text CHECK (method IS NULL OR substitute),
    reason          text,
    on_behalf_of    text,
    -- Where its claims lie. Bit n of `series_bits` stands for series `first_series` + n.
    first_series    bigint NOT NULL DEFAULT 0,
    series_bits     bytea NOT NULL DEFAULT '',
    start_us        bigint NOT NULL DEFAULT 0,
    end_us          bigint NOT NULL DEFAULT 0,
    withdrawn_us    bigint,
    withdrawn_by    text,
    withdrawal_reason text,
    PRIMARY KEY (tenant, part_id),
    FOREIGN KEY (tenant, delivery_id) REFERENCES deliveries DEFERRABLE INITIALLY DEFERRED
);

-- A tile holds the runs of one part that have the same times and lie in one block of 64 series.
-- Bit n of `members` stands for series 64 × block + n. The packed columns hold the members' runs
-- one after another, little-endian: millionths as int32 if all fit and else as int64, qualities
-- as uint8 and findings as uint16.
CREATE TABLE tiles (
    block      bigint NOT NULL,
    members    bigint NOT NULL CHECK (members <> 0),
    part_id    bigint NOT NULL,
    start_us   bigint NOT NULL,
    end_us     bigint NOT NULL,
    slots      integer NOT NULL CHECK (slots > 0),
    tenant     text COLLATE "C" NOT NULL,
    millionths bytea NOT NULL,
    qualities  bytea NOT NULL,
    findings   bytea NOT NULL,
    CONSTRAINT forward_time CHECK (end_us > start_us AND (end_us - start_us) % slots = 0),
    CONSTRAINT lengths CHECK (
        length(qualities) = slots * bit_count(members::bit(64))
        AND length(millionths) IN (4 * length(qualities), 8 * length(qualities))
        AND length(findings) = 2 * length(qualities)
    ),
    CONSTRAINT quality_vocabulary CHECK (length(ltrim(qualities, '\x0001020304050607'::bytea)) = 0)
);

-- Compressing values costs more time than it saves, and one series' share of an uncompressed tile
-- can be read without the rest. Qualities and findings shrink to almost nothing.
ALTER TABLE tiles ALTER millionths SET STORAGE EXTERNAL;

DO $$
BEGIN
    ALTER TABLE tiles ALTER qualities SET COMPRESSION lz4, ALTER findings SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    RAISE NOTICE 'this build has no lz4, so its slower default is used';
END $$;

CREATE INDEX tiles_by_time ON tiles (tenant, block, end_us, start_us);

-- Typ-2 values have a table of their own, so that no billing query can reach them by omission.
CREATE TABLE typ2_tiles (LIKE tiles INCLUDING ALL);
