-- The Zustandszahl, in millionths, that a part's gas volumes took because they stated none.
CREATE TABLE gas_conversions (
    tenant       text COLLATE "C" NOT NULL,
    series_id    bigint NOT NULL,
    start_us     bigint NOT NULL,
    end_us       bigint NOT NULL CHECK (end_us > start_us),
    part_id      bigint NOT NULL,
    zustandszahl bigint NOT NULL CHECK (zustandszahl > 0),
    FOREIGN KEY (tenant, part_id) REFERENCES parts
);

CREATE INDEX ON gas_conversions (series_id, tenant, end_us);

-- What gauges derive from a change of gas factors is recorded at the instant of that change.
ALTER TABLE deliveries DROP CONSTRAINT deliveries_tenant_recorded_us_key;
CREATE INDEX deliveries_by_recording ON deliveries (tenant, recorded_us, series_count);
