-- What became of each Kafka record, so that it takes effect, or is reported as lost, only once.
-- No row names a location.
CREATE TABLE kafka_records (
    tenant      text COLLATE "C" NOT NULL,
    topic       text COLLATE "C" NOT NULL,
    partition   integer NOT NULL,
    log_offset  bigint NOT NULL,
    -- A checksum of the record. It is null in the row that ends a stretch of expired records.
    checksum    bigint,
    -- The time of arrival by which the record ranks. It is null unless the record is stored.
    arrived_us  bigint,
    PRIMARY KEY (tenant, topic, partition, log_offset)
);
