-- A cancellation is kept for good, because its message may arrive after it, or arrive again.
CREATE TABLE cancellations (
    tenant          text COLLATE "C" NOT NULL,
    cancellation_id bigint GENERATED ALWAYS AS IDENTITY,
    sender_mp_id    text COLLATE "C" NOT NULL,
    document_number text COLLATE "C" NOT NULL,
    actor           text NOT NULL,
    reason          text NOT NULL,
    PRIMARY KEY (tenant, cancellation_id)
);

CREATE INDEX cancellations_by_message ON cancellations (tenant, sender_mp_id, document_number);

CREATE INDEX parts_by_message ON parts (tenant, sender_mp_id, document_number)
    WHERE sender_mp_id IS NOT NULL AND document_number IS NOT NULL;

-- What a device sent along with the intervals of one IoT delivery.
CREATE TABLE uplinks (
    tenant      text COLLATE "C" NOT NULL,
    malo_id     text COLLATE "C" NOT NULL,
    recorded_us bigint NOT NULL,
    delivery_id text COLLATE "C" NOT NULL,
    sparte      smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    transport   text,
    device_id   text,
    eichung_bis date,
    raw_payload text,
    PRIMARY KEY (tenant, malo_id, recorded_us)
);
