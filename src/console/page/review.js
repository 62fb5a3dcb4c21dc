// The gallery. It loads only when asked, so that no picture moves under a finger.

import { get, post } from "./api.js";
import { change, complain, confirmed } from "./changes.js";
import { $, badge, html, show } from "./dom.js";
import { capital, score, time, toneOfGrade, whole } from "./format.js";
import "./teach.js";

let filter = "rejected";
let oldest;
let loads = 0;

function showCorrections(corrections) {
  const counts = Object.entries(corrections).filter(([, count]) => count > 0);
  const list = counts.map(([label, count]) => `${whole(count)} ${label}`).join(", ");
  show($("corrections"), list ? `Corrected so far: ${list}.` : "Then teach the sorter from your corrections.");
  $("teach").disabled = $("clear-marks").disabled = !list;
}

function card(fruit, grades) {
  const mark = () => {
    figure.classList.toggle("is-corrected", fruit.label !== null);
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === fruit.label);
    const was = fruit.fate && `${capital(fruit.fate)} at ${time(fruit.at_ms)}`;
    show(note, fruit.label === null ? was : `✓ Marked as ${fruit.label}`);
  };
  // A second tap takes it back.
  const correct = async (grade) => {
    const label = grade === fruit.label ? null : grade;
    showCorrections(await post(`/api/fruit/${fruit.id}/label`, { label }));
    fruit.label = label;
    mark();
  };
  const buttons = grades.map((grade) =>
    html("button", { value: grade, click: () => correct(grade).catch(complain) }, capital(grade)),
  );
  const note = html("span", { class: "quiet" });
  const verdict = capital(fruit.grade ?? fruit.class) || "No record";
  const figure = html(
    "figure",
    { class: "card" },
    html("img", { src: `/api/fruit/${fruit.id}/picture`, alt: `A fruit judged ${verdict}`, loading: "lazy" }),
    html(
      "figcaption",
      {},
      badge(toneOfGrade(fruit.grade), verdict),
      html("span", {}, score(fruit.score)),
      note,
      html("div", { class: "row" }, buttons),
    ),
  );
  mark();
  return figure;
}

async function load(before) {
  const turn = ++loads;
  for (const button of $("filters").children) button.setAttribute("aria-pressed", button.value === filter);
  const page = await get(`/api/gallery?show=${filter}${before ? `&before=${before}` : ""}`);
  if (turn !== loads) return;
  if (!before) $("gallery").replaceChildren();
  $("gallery").append(...page.fruit.map((fruit) => card(fruit, page.grades)));
  oldest = page.fruit.at(-1)?.id;
  $("older").hidden = !page.has_more;
  $("gallery-empty").hidden = $("gallery").childElementCount > 0;
  showCorrections(page.corrections);
}

export const open = () => load().catch(complain);

export async function refresh() {
  if (!$("gallery-empty").hidden) await load();
}

for (const button of $("filters").children) {
  button.addEventListener("click", () => {
    filter = button.value;
    open();
  });
}
$("clear-marks").addEventListener("click", async () => {
  const question = "Clear all marks? What has been taught stays. Marks that were never taught are lost.";
  if ((await confirmed(question, "Clear them")) && (await change("/api/labels/clear", {}, "No fruit is marked.")))
    open();
});
$("newest").addEventListener("click", open);
$("older").addEventListener("click", () => load(oldest).catch(complain));
