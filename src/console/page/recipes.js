// The recipes view.

import { get } from "./api.js";
import { change, confirmed } from "./changes.js";
import { $, badge, html, show } from "./dom.js";
import { capital, threshold } from "./format.js";

function card(recipe) {
  const { name } = recipe;
  const title = name || "No recipe";
  const facts = [
    ["Threshold", threshold(recipe.threshold)],
    ["References", recipe.references?.replace(/\.json$/, "") ?? "Built in"],
    ["Detector confidence", recipe.confidence.toFixed(2)],
    ["Green fruit", capital(recipe.green)],
    ["Unjudged fruit", capital(recipe.unjudged)],
    ["Rules", recipe.rules || "None"],
  ];
  const use = () => change("/api/recipes/use", { name }, name ? `Sorting by ${name}.` : "Sorting with no recipe.");
  const remove = async () => {
    if (await confirmed(`Remove the recipe ${name}?`, "Remove"))
      change("/api/recipes/remove", { name }, `${name} is removed.`);
  };
  const actions = [
    html("button", { class: "primary grows", click: use }, "Use"),
    name !== "" && html("button", { click: remove }, "Remove"),
  ];
  return html(
    "article",
    { class: `card stack ${recipe.is_in_use ? "is-in-use" : ""}` },
    html("h3", {}, title),
    html(
      "dl",
      {},
      facts.flatMap(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
    ),
    html("div", { class: "row" }, recipe.is_in_use ? badge("good", "In use") : actions),
  );
}

export async function refresh() {
  show($("recipe-list"), (await get("/api/recipes")).map(card));
}

$("new-recipe").addEventListener("submit", async (event) => {
  event.preventDefault();
  const name = $("recipe-name").value;
  if (await change("/api/recipes", { name }, `${name} is saved, and in use.`)) event.target.reset();
});
