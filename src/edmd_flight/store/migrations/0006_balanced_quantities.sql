-- What was balanced for a location in a month. As with master data, a row is known from the instant
-- at which it was recorded up to the one at which it was replaced.
CREATE TABLE balanced_quantities (
    tenant      text COLLATE "C" NOT NULL,
    malo_id     text COLLATE "C" NOT NULL,
    sparte      smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    -- Counted from January 1970.
    month       integer NOT NULL,
    millionths  bigint NOT NULL CHECK (millionths >= 0),
    actor       text NOT NULL,
    recorded_us bigint NOT NULL,
    replaced_us bigint CHECK (replaced_us > recorded_us)
);

CREATE INDEX balanced_quantities_by_location ON balanced_quantities (malo_id, tenant);
CREATE INDEX balanced_quantities_by_month ON balanced_quantities (tenant, month);
