-- The Bundesland whose public holidays the location keeps, such as 'BY'.
ALTER TABLE master_data ADD COLUMN federal_state text CHECK (federal_state ~ '^[A-Z]{2}$');
