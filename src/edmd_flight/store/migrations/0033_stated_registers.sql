ALTER TABLE stated_states
    -- Null for the states from before it was kept.
    ADD obis_code    text COLLATE "C",
    -- As in `gauges`, but zero for the usual register of its unit.
    ADD gas_register smallint NOT NULL DEFAULT 0,
    ADD quality      smallint NOT NULL DEFAULT 0;

-- Volumes in MSCONS take the Brennwert too. `zustandszahl` holds the value of the factor that this
-- column names, by its group C in an OBIS code.
ALTER TABLE gas_conversions ADD factor smallint NOT NULL DEFAULT 52;
