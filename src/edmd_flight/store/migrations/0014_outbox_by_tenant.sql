-- Tenants take turns at the receiver, so each one's next events are looked up on their own.
DROP INDEX outbox_by_turn;
CREATE INDEX outbox_by_tenant ON outbox (tenant, next_try_us, position);
