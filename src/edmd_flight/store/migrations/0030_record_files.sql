-- What an import of master data, register states or gas quality wrote.
ALTER TABLE file_imports
    ADD record_table    text,
    ADD records         bigint NOT NULL DEFAULT 0,
    -- The instant at which it changed master data, if it did.
    ADD master_data_us  bigint,
    ADD gauge_import_id text COLLATE "C";

-- The rows that a delivery or an import left out. An entry stands for `count` consecutive rows,
-- whose times are `step_us` apart.
CREATE TABLE dropped_rows (
    tenant    text COLLATE "C" NOT NULL,
    -- The id of the delivery or the import.
    owner_id  text COLLATE "C" NOT NULL,
    entry_id  bigint GENERATED ALWAYS AS IDENTITY,
    first_row bigint,
    count     bigint NOT NULL CHECK (count > 0),
    -- Null if the row named no location, or one that is erased.
    malo_id   text COLLATE "C",
    obis_code text,
    first_us  bigint,
    step_us   bigint NOT NULL,
    reason    text NOT NULL,
    message   text NOT NULL,
    PRIMARY KEY (tenant, owner_id, entry_id)
);
