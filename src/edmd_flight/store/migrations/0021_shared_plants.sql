-- Every figure for a named location asks whether it is a plant that tenants share.
CREATE INDEX allocations_by_plant ON formulas ((sources[1]), tenant) WHERE rule LIKE 'GGV%';
