// One delivery: its receipt, its findings and its parts.

import { withdrawButton } from "../actions/withdraw.js";
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { dateTime, span } from "../core/time.js";
import * as words from "../core/words.js";
import { substitutionNote } from "../widgets/marks.js";
import { card, listPanel, loaded } from "../widgets/panel.js";
import { problemsView, receiptView } from "../widgets/receipt.js";
import { page } from "../widgets/shell.js";
import { actionColumn, column, facts, textColumn } from "../widgets/table.js";
import { withdrawnBadge } from "./deliveries.js";

export function deliveryPage(delivery_id) {
  const load = () => call("GetDelivery", { delivery_id });
  return page({ title: t("Delivery") }, loaded({ load, show: ({ delivery }) => view(delivery) }));
}

function view(delivery) {
  const { receipt } = delivery;
  const about = facts(
    [t("Stored"), [dateTime(delivery.recorded_at), delivery.withdrawn && withdrawnBadge()]],
    [t("Source"), words.source(delivery.source)],
    [t("By"), delivery.actor],
    [t("Table"), delivery.table],
    Boolean(delivery.session_id) && [t("The sender's key"), delivery.session_id],
    [t("Id"), delivery.delivery_id],
  );
  return h(
    "div.stack",
    h(
      "div.columns",
      card({ title: t("Origin"), tools: withdrawButton(delivery) }, about),
      card({ title: t("Receipt") }, receiptView(receipt)),
    ),
    partsPanel(delivery),
    receipt.problems.length > 0 && card({ title: t("Findings") }, problemsView(receipt.problems)),
  );
}

function partsPanel(delivery) {
  const sent = (part) => [part.sender_mp_id, part.document_number, part.pid && `PID ${part.pid}`];
  return listPanel({
    title: t("Parts"),
    method: "ListDeliveryParts",
    field: "parts",
    ask: () => ({ delivery_id: delivery.delivery_id }),
    columns: [
      column(t("Time"), span),
      column(t("Version"), (part) => dateTime(part.version)),
      textColumn(t("Message"), (part) => sent(part).filter(Boolean).join(" · ")),
      textColumn(t("Reason"), (part) => [part.reason, substitutionNote(part)]),
      textColumn(t("Withdrawn"), (part) =>
        part.withdrawn_at && [
          part.withdrawal_reason,
          h("small", `${part.withdrawn_by} · ${dateTime(part.withdrawn_at)}`),
        ]),
      actionColumn((part) => delivery.part_count > 1 && withdrawButton(delivery, part)),
    ],
  });
}
