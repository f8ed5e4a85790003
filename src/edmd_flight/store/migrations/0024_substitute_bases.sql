-- How each part of the server's own substitutes was asked for.
CREATE TABLE substitute_parts (
    tenant           text COLLATE "C" NOT NULL,
    part_id          bigint NOT NULL,
    -- The part that was asked for. Any other was formed in its place, and is withdrawn with it.
    origin_part_id   bigint NOT NULL,
    requested_method text NOT NULL,
    prior_days       integer NOT NULL,
    interval_us      bigint,
    is_provisional   boolean NOT NULL,
    reason_code      text,
    PRIMARY KEY (tenant, part_id),
    FOREIGN KEY (tenant, part_id) REFERENCES parts
);

CREATE INDEX ON substitute_parts (tenant, origin_part_id);

-- What a part's substitutes in one gap of one series were formed from.
CREATE TABLE substitute_bases (
    tenant           text COLLATE "C" NOT NULL,
    series_id        bigint NOT NULL,
    part_id          bigint NOT NULL,
    start_us         bigint NOT NULL,
    end_us           bigint NOT NULL CHECK (end_us > start_us),
    -- No change outside this time bears on them.
    reach_from_us    bigint NOT NULL,
    reach_to_us      bigint NOT NULL,
    -- Berlin days or Gastage, counted from 1970.
    reference_days   integer[] NOT NULL,
    -- Null where the reference days were not recorded, and are all those that were in reach.
    level_factor     float8,
    scale_factor     float8,
    scaled_series_id bigint,
    scaled_from_us   bigint,
    scaled_to_us     bigint,
    -- Values in doubt were passed over, which an acceptance can turn into references.
    is_beside_doubts boolean NOT NULL DEFAULT false,
    -- The values are formed again whenever they are, or come, in force.
    is_outdated      boolean NOT NULL DEFAULT false
);

CREATE INDEX ON substitute_bases (series_id, tenant, reach_to_us);

-- Older substitutes drew on the week around their part, unless a request said otherwise.
INSERT INTO substitute_parts
SELECT tenant, part_id, part_id, method, 7, NULL, false, NULL FROM parts WHERE method IS NOT NULL;

INSERT INTO substitute_bases (
    tenant, series_id, part_id, start_us, end_us, reach_from_us, reach_to_us, reference_days
)
SELECT tenant, first_series + member, part_id, start_us, end_us,
       first_day * day_us, (last_day + 1) * day_us,
       ARRAY(SELECT generate_series(first_day, last_day)::integer WHERE method <> 'ZERO_FILL')
FROM parts,
     (VALUES (86400000000)) AS constants (day_us),
     LATERAL (VALUES (start_us / day_us - 8, end_us / day_us + 8)) AS days (first_day, last_day),
     generate_series(0, 8 * length(series_bits) - 1) AS member
WHERE method IS NOT NULL AND withdrawn_us IS NULL AND get_bit(series_bits, member) = 1;
