-- A code that was stored under a Sparte that it does not fit may come again under its own.
ALTER TABLE series
    DROP CONSTRAINT series_malo_id_tenant_obis_code_kind_key,
    ADD UNIQUE (malo_id, tenant, obis_code, kind, sparte);

-- The archive's table of series holds directions and ranks, which follow from the rules for codes.
-- A change of those rules sets this, and the next maintenance cycle writes the table again.
ALTER TABLE archives ADD series_outdated boolean NOT NULL DEFAULT false;
UPDATE archives SET series_outdated = true;

-- Gauges may have converted their volumes with a month's lowest or highest Brennwert. They derive
-- their energy again, for all times from 1980 to 2100.
INSERT INTO gauge_backlog (tenant, series_id, start_us, end_us)
SELECT tenant, series_id, 315532800000000, 4102444800000000 FROM series
WHERE kind = 'BILLING' AND obis_code ~ '^7-[34]0:54\.';
