-- The stored format that each migration left. One that raises the format sets a new default.
ALTER TABLE edmd_migrations ADD format integer NOT NULL DEFAULT 1;
