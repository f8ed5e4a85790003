-- A cancellation means one message, and not all that share its sender and document number.
ALTER TABLE cancellations
    ADD malo_id   text COLLATE "C",
    ADD issued_us bigint,
    -- What it has withdrawn stays so, whichever messages arrive.
    ADD is_final  boolean NOT NULL DEFAULT FALSE;

-- The dates of the stored ones are not known, but lie before their import.
UPDATE cancellations SET is_final = TRUE, issued_us = coalesce(
    (
        SELECT recorded_us FROM file_imports
        WHERE (tenant, import_id) = (cancellations.tenant, cancellations.import_id)
    ),
    now_us()
);

ALTER TABLE cancellations ALTER issued_us SET NOT NULL;

-- A message's own date, where it is known apart from its version, and the cancellation that has
-- taken the message out.
ALTER TABLE parts ADD issued_us bigint, ADD cancellation_id bigint;
ALTER TABLE stated_states ADD issued_us bigint, ADD cancellation_id bigint;

UPDATE stated_states AS state SET cancellation_id = own.cancellation_id
FROM cancellations AS own
WHERE (state.tenant, state.sender_mp_id, state.document_number)
    = (own.tenant, own.sender_mp_id, own.document_number);

-- What was withdrawn before an earlier undo belongs to a cancellation that has been lifted.
UPDATE parts SET cancellation_id = own.cancellation_id
FROM cancellations AS own
WHERE (parts.tenant, parts.sender_mp_id, parts.document_number, withdrawal_reason)
    = (own.tenant, own.sender_mp_id, own.document_number, own.reason)
  AND withdrawn_us > (
      SELECT coalesce(max(undone_us), 0) FROM file_imports
      WHERE tenant = own.tenant AND undone_us < own.issued_us AND own.import_id IS NOT NULL
  )
  AND NOT EXISTS (
      SELECT FROM file_imports
      WHERE tenant = own.tenant AND undone_us IS NOT NULL AND delivery_id = ANY(delivery_ids)
  );

-- The STS segments of messages: a row for each stretch of adjoining values with one status.
CREATE TABLE value_statuses (
    tenant          text COLLATE "C" NOT NULL,
    malo_id         text COLLATE "C" NOT NULL,
    status_id       bigint GENERATED ALWAYS AS IDENTITY,
    sparte          smallint NOT NULL CHECK (sparte BETWEEN 0 AND 3),
    obis_code       text COLLATE "C" NOT NULL,
    -- Both are the same for a register state.
    start_us        bigint NOT NULL,
    end_us          bigint NOT NULL,
    category        text NOT NULL,
    code            text NOT NULL,
    import_id       text COLLATE "C" NOT NULL,
    sender_mp_id    text COLLATE "C",
    document_number text COLLATE "C",
    version_us      bigint NOT NULL,
    PRIMARY KEY (tenant, malo_id, status_id)
);
