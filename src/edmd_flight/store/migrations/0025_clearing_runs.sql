-- The runs of automatic clearing that have begun. No row names a location.
CREATE TABLE clearing_runs (
    tenant         text COLLATE "C" NOT NULL REFERENCES tenants,
    kind           text NOT NULL CHECK (kind IN ('DAILY', 'MONTHLY')),
    first_day      date NOT NULL,
    due_day        date NOT NULL,
    -- Rises whenever a server takes the run up. Only the latest attempt may store anything.
    attempt        integer NOT NULL DEFAULT 1,
    -- Until then no other server takes up any run of the tenant.
    leased_us      bigint NOT NULL,
    -- After a failure, no server takes this run up until then.
    retry_us       bigint NOT NULL DEFAULT 0,
    -- All that comes before this Sparte and series is cleared.
    next_sparte    smallint NOT NULL DEFAULT 0,
    next_series_id bigint NOT NULL DEFAULT 0,
    -- What was done so far, as JSON.
    report         text NOT NULL DEFAULT '{}',
    finished_us    bigint,
    PRIMARY KEY (tenant, first_day, kind)
);

CREATE INDEX clearing_runs_by_due_day ON clearing_runs (tenant, due_day);
