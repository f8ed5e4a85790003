-- Small integers are the codes of domain/gauges/vocabulary.py, and 0 a width or length not stated.
CREATE TABLE gauges (
    tenant        text COLLATE "C" NOT NULL,
    gauge         bigint GENERATED ALWAYS AS IDENTITY,
    gauge_id      text COLLATE "C" NOT NULL,
    malo_id       text COLLATE "C" NOT NULL,
    sparte        smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    type          smallint NOT NULL,
    unit          smallint NOT NULL,
    digits        smallint NOT NULL CHECK (digits BETWEEN 0 AND 12),
    manual_format smallint NOT NULL,
    -- Group B of the OBIS codes that it derives, or 0 if it derives nothing.
    channel       smallint NOT NULL,
    -- Stamped just before the commit.
    created_us    bigint,
    PRIMARY KEY (gauge, tenant),
    UNIQUE (gauge_id, tenant)
);

CREATE INDEX ON gauges (malo_id, tenant);

-- One transaction's work on gauges. Readings and audit entries name it for its time and actor.
CREATE SEQUENCE gauge_operation_numbers;

CREATE TABLE gauge_operations (
    tenant       text COLLATE "C" NOT NULL,
    operation    bigint NOT NULL,
    -- Set if it wrote readings, and so can be undone.
    import_id    text COLLATE "C",
    -- Where the readings that it wrote lie.
    gauges       bigint[] NOT NULL,
    first_us     bigint NOT NULL,
    last_us      bigint NOT NULL,
    recorded_us  bigint NOT NULL,
    actor        text NOT NULL,
    reason       text,
    session_id   text,
    session_key  bytea,
    content_hash bytea NOT NULL,
    receipt      text NOT NULL,
    undone       boolean NOT NULL DEFAULT false,
    PRIMARY KEY (operation, tenant),
    UNIQUE (import_id, tenant),
    UNIQUE (tenant, session_key)
);

CREATE INDEX ON gauge_operations (tenant, recorded_us);

CREATE TABLE gauge_settings (
    tenant        text COLLATE "C" NOT NULL,
    gauge         bigint NOT NULL,
    source        smallint NOT NULL,
    valid_from_us bigint NOT NULL,
    unit          smallint NOT NULL,
    numerator     bigint NOT NULL CHECK (numerator > 0),
    denominator   bigint NOT NULL CHECK (denominator > 0),
    format        smallint NOT NULL,
    interval_us   bigint NOT NULL CHECK (interval_us >= 0),
    digits        smallint NOT NULL CHECK (digits BETWEEN 0 AND 12),
    -- The replacement that brought it, if one did.
    operation     bigint,
    PRIMARY KEY (gauge, tenant, source, valid_from_us),
    FOREIGN KEY (gauge, tenant) REFERENCES gauges ON DELETE CASCADE
);

-- The final and the initial state may come apart. A replacement stands while one import of it does.
CREATE TABLE gauge_replacements (
    tenant    text COLLATE "C" NOT NULL,
    gauge     bigint NOT NULL,
    at_us     bigint NOT NULL,
    operation bigint NOT NULL,
    PRIMARY KEY (gauge, tenant, at_us, operation),
    FOREIGN KEY (gauge, tenant) REFERENCES gauges ON DELETE CASCADE
);

-- The business key is the only index, and no foreign key is checked, because rows come by the
-- million. `register` is 18 × gauge + 6 × source + 3 if exported + tariff.
CREATE TABLE gauge_readings (
    register       bigint NOT NULL,
    read_us        bigint NOT NULL,
    millionths     bigint NOT NULL,
    period_from_us bigint NOT NULL CHECK (period_from_us <= read_us),
    created_in     bigint NOT NULL,
    updated_in     bigint,
    lifecycle      smallint NOT NULL,
    direction      smallint NOT NULL,
    type           smallint NOT NULL,
    format         smallint NOT NULL,
    unit           smallint NOT NULL,
    reading_id     bytea NOT NULL,
    meter_number   text,
    tenant         text COLLATE "C" NOT NULL,
    PRIMARY KEY (register, read_us, lifecycle, direction, type, tenant)
);

-- A reading as it stood after it was created or updated, or before it was deleted. One that was
-- never changed has no entry: its row says all that the entry of its creation would.
CREATE TABLE gauge_audit (
    LIKE gauge_readings,
    action     text NOT NULL CHECK (action IN ('CREATED', 'UPDATED', 'DELETED')),
    operation  bigint NOT NULL,
    -- For an update, what stood before it.
    previous   bigint,
    previous_lifecycle smallint,
    PRIMARY KEY (register, read_us, reading_id, operation, tenant)
);

-- Each operation that stated a reading and is not undone, once more than one has. The reading has
-- the value of the latest, and stands while one of them is an import.
CREATE TABLE gauge_statements (
    register   bigint NOT NULL,
    read_us    bigint NOT NULL,
    operation  bigint NOT NULL,
    millionths bigint NOT NULL,
    lifecycle  smallint NOT NULL,
    is_import  boolean NOT NULL,
    reading_id bytea NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    PRIMARY KEY (register, read_us, reading_id, operation, tenant)
);

-- Where gas factors have changed, and their location's gauges are yet to be derived again.
CREATE TABLE gauge_backlog (
    tenant    text COLLATE "C" NOT NULL,
    position  bigint GENERATED ALWAYS AS IDENTITY,
    series_id bigint NOT NULL,
    start_us  bigint NOT NULL,
    end_us    bigint NOT NULL,
    PRIMARY KEY (tenant, position)
);

ALTER TABLE deliveries DROP CONSTRAINT deliveries_source_check, ADD CHECK (source IN (
    'MSCONS', 'DIRECT_PUSH', 'DIRECT_GAS', 'API_IMPORT', 'IOT_PUSH',
    'AUTO_SUBSTITUTE', 'CORRECTION', 'MANUAL', 'ESTIMATED', 'VIRTUAL', 'DERIVED'
));
