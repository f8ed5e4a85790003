-- The Konfigurations-ID under which the register states of the location's smart meter arrive.
ALTER TABLE master_data ADD COLUMN configuration_id text COLLATE "C";
CREATE INDEX master_data_by_configuration ON master_data (configuration_id, tenant)
    WHERE configuration_id IS NOT NULL;
