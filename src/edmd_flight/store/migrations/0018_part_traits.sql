-- What ranks a part beside its version. `domain.versions.ranking` describes the three columns.
ALTER TABLE parts
    ADD traits bigint NOT NULL DEFAULT 0,
    ADD digest bigint NOT NULL DEFAULT 0,
    ADD meter  bigint NOT NULL DEFAULT 0;

-- Later claims must know these older parts for what they are. None gets the trait WEIGHED, so
-- among themselves they rank as before.
UPDATE parts SET traits = CASE source WHEN 'MSCONS' THEN 2 | 4 WHEN 'CORRECTION' THEN 16 ELSE 8 END
FROM deliveries
WHERE (parts.tenant, parts.delivery_id) = (deliveries.tenant, deliveries.delivery_id) AND (
    source = 'MSCONS'
    OR source = 'CORRECTION' AND reason IS NOT NULL
    OR source = 'API_IMPORT' AND (deliveries.tenant, deliveries.delivery_id) IN (
        SELECT tenant, unnest(delivery_ids) FROM file_imports
    )
);

-- The MeLos and devices that deliveries have named beside a series' location.
CREATE TABLE series_meters (
    tenant    text COLLATE "C" NOT NULL,
    series_id bigint NOT NULL,
    number    bigint NOT NULL CHECK (number > 0),
    -- Null after an erasure.
    meter_id  text COLLATE "C",
    PRIMARY KEY (tenant, series_id, number)
);
