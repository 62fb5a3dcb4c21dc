// The lots view.

import { get } from "./api.js";
import { change, confirmed } from "./changes.js";
import { $, badge, html, row, show } from "./dom.js";
import { dayAndTime, percent, period, whole } from "./format.js";

let openLot;

function line(lot) {
  const report = `/lots/${lot.number}/report`;
  const over = (main, detail) => [html("div", {}, main), html("div", { class: "quiet" }, detail)];
  return [
    over(lot.name === null ? "Outside any lot" : html("strong", {}, lot.name), period(lot.started_ms, lot.ended_ms)),
    whole(lot.fruit),
    over(whole(lot.passed), percent(lot.passed / lot.fruit)),
    over(whole(lot.rejected), percent(lot.rejected / lot.fruit)),
    lot.missed > 0 ? badge("warn", whole(lot.missed)) : "0",
    [
      html("a", { class: "button", href: `${report}.csv`, download: "" }, "CSV"),
      html("a", { class: "button", href: `${report}.html`, target: "_blank" }, "Print"),
    ],
  ];
}

export async function refresh() {
  const lots = await get("/api/lots");
  openLot = lots.find((lot) => lot.ended_ms === null && lot.name !== null);
  show($("open-lot"), openLot?.name ?? "None");
  show(
    $("open-lot-note"),
    openLot
      ? `${whole(openLot.fruit)} fruit since ${dayAndTime(openLot.started_ms)}`
      : "Fruit is counted all the same.",
  );
  $("end-lot").hidden = !openLot;
  // Cell by cell, so that the open lot's buttons stay while its counts run.
  const table = $("history").tBodies[0];
  while (table.rows.length > lots.length) table.deleteRow(-1);
  lots.forEach((lot, index) => show(table.rows[index] ?? table.insertRow(), [...row(...line(lot)).cells]));
}

$("new-lot").addEventListener("submit", async (event) => {
  event.preventDefault();
  const name = $("lot-name").value;
  if (openLot && !(await confirmed(`End ${openLot.name}, and start ${name}?`, "End and start"))) return;
  if (await change("/api/lots", { name }, `Lot ${name} has started.`)) event.target.reset();
});
$("end-lot").addEventListener("click", async () => {
  const { name } = openLot;
  if (await confirmed(`End the lot ${name}?`, "End it")) change("/api/lots/end", {}, `Lot ${name} has ended.`);
});
