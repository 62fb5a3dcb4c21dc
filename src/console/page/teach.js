// Teaches from the corrections, shows the rates before and after, and applies it only when confirmed.

import { get, post } from "./api.js";
import { change, complain } from "./changes.js";
import { $, badge, html, pause, row, show } from "./dom.js";
import { capital, percent, whole } from "./format.js";
import { whenStatus } from "./status.js";

const FEW_EXAMPLES = 20;
const MEASURES = [
  { key: "accuracy", name: "Judged right", better: 1 },
  { key: "caught", name: "Cracked fruit caught", better: 1 },
  { key: "false_rejects", name: "Sound fruit rejected", better: -1 },
];

let lessonId;

whenStatus(({ recipe }) =>
  show($("lesson-title"), `Teach ${recipe ? `the recipe ${recipe}` : "the sorter"} from all marked fruit`),
);

function rateCell(rate) {
  if (!rate) return "–";
  return html(
    "span",
    {},
    percent(rate.rate),
    html("span", { class: "quiet" }, `${whole(rate.count)} of ${whole(rate.of)}`),
  );
}

function describe({ examples, in_use: before, cross_validated: after }) {
  const compare = ({ key, name, better }) => {
    const gain = (after[key].rate - before?.[key]?.rate) * better;
    const verdict = gain > 0 ? badge("good", "Better") : gain < 0 ? badge("bad", "Worse") : gain === 0 ? "Same" : "";
    return row(name, rateCell(before?.[key]), rateCell(after[key]), verdict);
  };
  const counts = Object.entries(examples).map(([grade, count]) => `${whole(count)} ${grade}`);
  const areFew = Object.values(examples).some((count) => count < FEW_EXAMPLES) || counts.length < 2;
  return [
    html("p", {}, `Tried on ${counts.join(" and ")} examples. Nothing has changed yet.`),
    html(
      "table",
      {},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          ["", "Before", "After", ""].map((title) => html("th", {}, title)),
        ),
      ),
      html("tbody", {}, MEASURES.filter(({ key }) => after[key]).map(compare)),
    ),
    html(
      "p",
      { class: "quiet" },
      "For “After”, each fruit is judged by references that were made without it. ",
      areFew && `With under ${FEW_EXAMPLES} examples of a kind, the rates are rough. `,
      "The references in use are kept, and Undo returns to them.",
    ),
  ];
}

async function teach() {
  $("apply-lesson").disabled = true;
  show($("lesson-body"), html("progress"));
  $("lesson").showModal();
  await post("/api/teach");
  while ($("lesson").open) {
    const lesson = await get("/api/teach");
    if (lesson.stage === "ready") {
      lessonId = lesson.id;
      show($("lesson-body"), describe(lesson.report));
      $("apply-lesson").disabled = false;
      return;
    }
    if (lesson.stage !== "running") throw new Error(lesson.why ?? "The lesson was ended on another screen.");
    const progress = html("progress", lesson.of > 0 ? { max: lesson.of, value: lesson.done } : {});
    show($("lesson-body"), progress, html("p", {}, "Studying the pictures. Sorting goes on meanwhile."));
    await pause(300);
  }
}

$("teach").addEventListener("click", () =>
  teach().catch((error) =>
    show($("lesson-body"), html("p", { class: "problem", role: "alert" }, capital(error.message))),
  ),
);
$("discard-lesson").addEventListener("click", () => {
  $("lesson").close();
  post("/api/teach/discard").catch(complain);
});
$("apply-lesson").addEventListener("click", () => {
  $("lesson").close();
  change("/api/teach/apply", { id: lessonId }, "The sorter now uses what was taught. Check the threshold under Tune.");
});
