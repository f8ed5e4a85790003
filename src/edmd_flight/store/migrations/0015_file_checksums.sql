-- The CRC-32 of a whole file of claims. It is zero for the dimension tables, and for files that are
-- older than this column.
ALTER TABLE data_files ADD file_crc bigint NOT NULL DEFAULT 0;
