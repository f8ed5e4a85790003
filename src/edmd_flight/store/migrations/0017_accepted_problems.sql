-- An acceptance lifts one problem of a value, so that another which arises later still blocks.
ALTER TABLE acceptances
    ADD problem text COLLATE "C" NOT NULL DEFAULT 'IMPLAUSIBLE',
    DROP CONSTRAINT acceptances_pkey,
    ADD PRIMARY KEY (tenant, series_id, start_us, end_us, millionths, problem);

-- The next survey reads every location again, and finds the problems that it now knows. Tracks
-- keep whether they are overdue, so that this is not announced again.
UPDATE completeness_tracks SET stretches = '';
DELETE FROM completeness_steps;
UPDATE completeness_surveys SET as_of_us = 0, turn = turn + 1;
