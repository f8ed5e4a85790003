-- Rows of these tables never change but for `replaced_us`, and an erasure's pseudonym. A row is
-- known from the instant at which it was recorded up to the one at which it was replaced, so
-- reading as of an instant gives the same for ever. Known rows of one location and Sparte never
-- overlap in time.
CREATE TABLE master_data (
    row_id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant          text COLLATE "C" NOT NULL,
    malo_id         text COLLATE "C" NOT NULL,
    sparte          smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    from_us         bigint NOT NULL,
    to_us           bigint NOT NULL CHECK (to_us > from_us),
    -- If set, the one direction in which the location is expected to have energy, and draws on
    -- its MeLos.
    direction       text CHECK (direction IN ('import', 'export')),
    supplier        text,
    balancing_group text,
    melo_ids        text[] COLLATE "C" NOT NULL,
    cadence_secs    bigint CHECK (cadence_secs > 0),
    -- In millionths of a kW.
    capacity        bigint CHECK (capacity > 0),
    actor           text NOT NULL,
    recorded_us     bigint NOT NULL,
    replaced_us     bigint
);

CREATE INDEX master_data_by_location ON master_data (malo_id, tenant);
CREATE INDEX master_data_by_melo ON master_data USING gin (melo_ids) WITH (fastupdate = off)
    WHERE melo_ids <> '{}';
-- Every delivery asks whether its tenant has set any capacity.
CREATE INDEX master_data_with_capacity ON master_data (tenant) WHERE capacity IS NOT NULL;

CREATE TABLE formulas (
    row_id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant       text COLLATE "C" NOT NULL,
    malo_id      text COLLATE "C" NOT NULL,
    sparte       smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    from_us      bigint NOT NULL,
    to_us        bigint NOT NULL CHECK (to_us > from_us),
    direction    text NOT NULL CHECK (direction IN ('import', 'export')),
    rule         text NOT NULL,
    sources      text[] COLLATE "C" NOT NULL,
    participant  integer NOT NULL,
    fraction     numeric(10, 9) CHECK (fraction BETWEEN 0 AND 1),
    display_name text,
    legal_basis  text,
    actor        text NOT NULL,
    recorded_us  bigint NOT NULL,
    replaced_us  bigint
);

CREATE INDEX formulas_by_location ON formulas (malo_id, tenant);
