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

-- A rescoring names what blocks. One that was stored blocked by grade F, or by V03 or V04.
UPDATE rescorings SET verdict = (
    verdict::jsonb - 'billing_blocked' || jsonb_build_object('block_reasons', array_remove(ARRAY[
        CASE WHEN (verdict::jsonb -> 'grade')::int = 3 THEN 'MISSING' END,
        CASE WHEN verdict::jsonb -> 'findings' ?| ARRAY['V03', 'V04'] THEN 'IMPLAUSIBLE' END
    ], NULL))
)::text;
