-- Equal neighbours are stored as one term. To recognise a row that is sent again, the term keeps the
-- start and the end of each row that it was made of, in pairs. Null if it is a single row as sent.
ALTER TABLE master_data ADD COLUMN stated_us bigint[];
