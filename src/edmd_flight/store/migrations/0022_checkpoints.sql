-- What judging a series' values up to an instant has shown, so that a read need not begin at the
-- series' first value. A row is derived from values and acceptances, and may be deleted at any time
-- together with the series' later rows. Each series has one for each month of its archive.
CREATE TABLE checkpoints (
    tenant     text COLLATE "C" NOT NULL,
    series_id  bigint NOT NULL,
    -- `has_doubts` and `peak_kw` describe the values that start in this stretch of whole days.
    from_us    bigint NOT NULL,
    until_us   bigint NOT NULL,
    -- A change that starts before this instant can alter the row.
    reach_us   bigint NOT NULL,
    -- Nothing recorded later has had a say in it.
    as_of_us   bigint NOT NULL,
    -- The key of the rules and thresholds that were applied.
    rules      bigint NOT NULL,
    peak_kw    float8 NOT NULL,
    has_doubts boolean NOT NULL,
    -- Later values can still change the verdicts.
    is_young   boolean NOT NULL,
    history    bytea NOT NULL,
    PRIMARY KEY (tenant, series_id, until_us)
);

CREATE INDEX checkpoints_by_time ON checkpoints (tenant, until_us);

-- The checkpoints reflect all that is unarchived with an earlier turn, and all earlier acceptances.
ALTER TABLE archives
    ADD checked_turn bigint NOT NULL DEFAULT 0,
    ADD checked_us bigint NOT NULL DEFAULT 0;
