// What a change would add to the diffs of frozen settlements.

import { t } from "../core/language.js";
import { difference, number } from "../core/numbers.js";
import { notice } from "../widgets/states.js";

export function settlementEffects({ settlement_effects }) {
  return settlement_effects.map(({ settlement, totals, item_count }) =>
    notice(
      t("The frozen settlement {name} would differ by {delta}. Locations concerned: {count}.", {
        name: settlement,
        delta: totals.map((total) => difference(total.delta_kwh, total.unit)).join(", "),
        count: number(item_count),
      }),
    )
  );
}
