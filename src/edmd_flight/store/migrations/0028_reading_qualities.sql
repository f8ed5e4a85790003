-- Each reading has a quality, by its code in domain/vocabulary.py. Earlier ones are measured.
ALTER TABLE gauge_readings ADD quality smallint NOT NULL DEFAULT 0;
ALTER TABLE gauge_audit ADD quality smallint NOT NULL DEFAULT 0;
ALTER TABLE gauge_statements ADD quality smallint NOT NULL DEFAULT 0;

ALTER TABLE gauges
    -- Which of a gas location's registers it counts, as domain/gauges/gas_registers.py numbers them.
    ADD gas_register smallint NOT NULL DEFAULT 0,
    -- No reading of it ever had a higher one. A reading's `register` holds its tariff modulo 3, and
    -- is 2^48 higher for each whole 3.
    ADD highest_tariff smallint NOT NULL DEFAULT 2;

-- Finds the gauge of a state that names only its meter.
CREATE INDEX gauge_readings_by_meter ON gauge_readings (meter_number, tenant, register)
WHERE meter_number IS NOT NULL;
