ALTER TABLE stated_states
    -- Null for the states from before it was kept.
    ADD obis_code    text COLLATE "C",
    -- As in `gauges`, but zero for the usual register of its unit.
    ADD gas_register smallint NOT NULL DEFAULT 0,
    ADD quality      smallint NOT NULL DEFAULT 0;

-- From now on, a state lacks it only if its message stated no date.
UPDATE stated_states SET issued_us = version_us WHERE issued_us IS NULL;

-- Volumes in MSCONS take the Brennwert too. `zustandszahl` holds the value of the factor that this
-- column names, by its group C in an OBIS code.
ALTER TABLE gas_conversions ADD factor smallint NOT NULL DEFAULT 52;
