-- One file that was imported, and what it wrote.
CREATE TABLE file_imports (
    tenant       text COLLATE "C" NOT NULL REFERENCES tenants,
    import_id    text COLLATE "C" NOT NULL,
    recorded_us  bigint NOT NULL,
    name         text NOT NULL,
    actor        text NOT NULL,
    -- A bit for each Sparte that it bears on.
    spartes      smallint NOT NULL,
    -- A digest of its content and options. Null once the same file may be stored anew.
    content_key  bytea,
    delivery_ids text[] NOT NULL,
    intervals    bigint NOT NULL,
    states       bigint NOT NULL,
    states_dropped bigint NOT NULL,
    cancellations bigint NOT NULL,
    undone_us    bigint,
    undone_by    text,
    undo_reason  text,
    PRIMARY KEY (tenant, import_id),
    UNIQUE (tenant, recorded_us),
    UNIQUE (tenant, content_key)
);

ALTER TABLE cancellations ADD import_id text COLLATE "C";

CREATE TABLE import_profiles (
    tenant  text COLLATE "C" NOT NULL,
    name    text COLLATE "C" NOT NULL,
    profile text NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- Every register state that a message stated. A gauge holds one reading for an instant, and knows
-- neither versions nor messages, so which one that is gets decided from here.
CREATE TABLE stated_states (
    tenant          text COLLATE "C" NOT NULL,
    malo_id         text COLLATE "C" NOT NULL,
    turn            bigint GENERATED ALWAYS AS IDENTITY,
    import_id       text COLLATE "C" NOT NULL,
    sender_mp_id    text COLLATE "C",
    document_number text COLLATE "C",
    version_us      bigint NOT NULL,
    read_us         bigint NOT NULL,
    millionths      bigint NOT NULL,
    sparte          smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    direction       smallint NOT NULL,
    tariff          smallint NOT NULL,
    unit            smallint NOT NULL,
    -- Empty if the message named none.
    meter_number    text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, malo_id, turn)
);

CREATE INDEX stated_states_by_import ON stated_states (tenant, import_id);

CREATE INDEX stated_states_by_message ON stated_states (tenant, sender_mp_id, document_number);
