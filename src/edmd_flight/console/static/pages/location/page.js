// One location: its figures, its Lastgang, what is wrong with it, and its history.

import { orderButton } from "../../actions/order.js";
import { call } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { route } from "../../core/routes.js";
import * as words from "../../core/words.js";
import { queryChoice } from "../../widgets/fields.js";
import { loaded } from "../../widgets/panel.js";
import { periodPicker } from "../../widgets/period.js";
import { page } from "../../widgets/shell.js";
import { deliveriesPanel } from "../deliveries.js";
import { asOfControl, asOfNotice } from "./as-of.js";
import { heatMapPanel, lastgangPanel } from "./charts.js";
import { explanationPanel } from "./explanation.js";
import { billingFigures } from "./figures.js";
import { historyPanel, ordersPanel } from "./history.js";
import { problemsPanel } from "./problems.js";
import { valuesPanel } from "./values.js";
import { View } from "./view.js";

export function locationPage(malo_id) {
  const ask = () => ({ malo_id, sparte: route().query.sparte, direction: route().query.direction });
  document.title = `${malo_id} · edmd`;
  return loaded({ frame: true, ask, load: find, show });
}

async function find({ malo_id, sparte, direction }) {
  const about = (fields) => call("GetLocationCompleteness", { malo_id, ...fields });
  const accounts = await about({}).then((only) => [only], async (error) => {
    // The server refuses to choose among several Spartes.
    if (error.reason !== "FAILED_PRECONDITION") throw error;
    const tried = await Promise.allSettled(
      words.sparte.choices.map(([sparte]) => about({ sparte })),
    );
    const found = tried.flatMap(({ value }) => value ?? []);
    if (!found.length) throw error;
    return found;
  });
  const usual = accounts.find((account) => account.sparte === sparte) ?? accounts[0];
  const isOther = direction !== usual.direction && usual.directions.includes(direction);
  const chosen = { sparte: usual.sparte, direction: isOther ? direction : usual.direction };
  const [own, extent] = await Promise.all([
    isOther ? about(chosen) : usual,
    call("GetLastgangChart", { malo_id, ...chosen, max_buckets: 2 }),
  ]);
  return { view: new View(own, extent), spartes: accounts.map((account) => account.sparte) };
}

function show({ view, spartes }) {
  const { about } = view;
  const { malo_id, sparte, direction, directions, obis_codes } = about;
  const choice = (name, label, codes) =>
    codes.length > 1 &&
    queryChoice(name, label, codes.map((code) => [code, words[name](code)]), about[name]);
  const kind = [words.sparte(sparte), words.direction(direction), ...obis_codes].filter(Boolean)
    .join(" · ");
  const tools = [
    choice("sparte", t("Sparte"), spartes),
    choice("direction", t("Direction"), directions),
    periodPicker(view.usualPeriod),
    asOfControl(),
    orderButton(about),
  ];
  const deliveries = deliveriesPanel({
    title: t("Deliveries"),
    pageSize: 5,
    ask: () => ({ malo_id }),
  });
  return page(
    { title: malo_id, kind, tools },
    asOfNotice(),
    billingFigures(view),
    lastgangPanel(view),
    problemsPanel(view),
    h("div.columns", heatMapPanel(view), valuesPanel(view)),
    explanationPanel(view),
    historyPanel(view),
    h("div.columns", deliveries, ordersPanel(view)),
  );
}
