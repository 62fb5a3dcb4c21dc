// The tuning view: what another threshold would have done to the recent fruit.

import { get } from "./api.js";
import { change } from "./changes.js";
import { $, html, row, show } from "./dom.js";
import { percent, score, threshold, whole } from "./format.js";
import { drawHistogram } from "./histogram.js";

const MOST_PICTURES = 36;
const STEP = 0.01;

/** Each has the exit that it takes with its score `over` the threshold, and `under` it. Null is to pass. */
let fruit = [];
let inUse = 0;
/** Undefined while the slider rests on the threshold in use. */
let proposed;
let thumbs = new Map();

const exitAt = (one, limit) => (one.score > limit ? one.over : one.under);

/** Wide enough for the scores, which some references keep close to zero. It holds still while the slider is off. */
function fitScale() {
  const furthest = Math.max(Math.abs(inUse), ...fruit.map((one) => Math.abs(one.score)));
  const reach = (fruit.length > 0 && [0.2, 0.5, 1].find((reach) => reach > furthest)) || 2;
  Object.assign($("threshold"), { min: -reach, max: reach });
}

function showMovers(limit) {
  const movers = fruit.filter((one) => exitAt(one, limit) !== exitAt(one, inUse));
  const everyOneGoes = (test) =>
    movers.length > 0 && movers.every((one) => test(exitAt(one, inUse), exitAt(one, limit)));
  const how = everyOneGoes((from) => !from) ? " and be rejected" : everyOneGoes((_, to) => !to) ? " and pass" : "";
  // Those furthest from the threshold in use are the ones that the last step brought in.
  const pictured = movers.filter((one) => one.has_crop).sort((a, b) => (b.score - a.score) * (limit - inUse));
  const shown = pictured.slice(0, MOST_PICTURES);
  if (limit === inUse) {
    show($("movers-title"), "Move the slider to see which fruit would change bins");
    show($("movers-note"), "Lower rejects more fruit, cracked and sound. Nothing changes until you apply it.");
  } else {
    show($("movers-title"), `${whole(movers.length)} of ${whole(fruit.length)} fruit would change bins${how}`);
    const which = shown.length < movers.length ? `Pictures of ${whole(shown.length)} of them` : "Their pictures";
    const none = movers.length > 0 ? "No pictures of them were kept." : "";
    show($("movers-note"), shown.length > 0 ? `${which}, nearest the new threshold first.` : none);
  }
  const thumb = ({ id, score: value }) =>
    html("figure", {}, html("img", { src: `/api/fruit/${id}/picture`, alt: "" }), html("figcaption", {}, score(value)));
  // Kept from one call to the next, so that no picture is fetched twice.
  thumbs = new Map(shown.map((one) => [one.id, thumbs.get(one.id) ?? thumb(one)]));
  $("movers").replaceChildren(...thumbs.values());
}

function render() {
  const limit = proposed ?? inUse;
  const slider = $("threshold");
  slider.value = limit;
  show($("proposed"), threshold(limit));
  show(
    $("scores-title"),
    fruit.length > 0 ? `Scores of the last ${whole(fruit.length)} fruit` : "No fruit has been scored yet",
  );
  drawHistogram(
    $("histogram"),
    fruit.map((one) => one.score),
    [Number(slider.min), Number(slider.max)],
    inUse,
    limit,
  );
  const rejected = [inUse, limit].map((limit) => fruit.filter((one) => exitAt(one, limit)).length);
  show(
    $("cost").tBodies[0],
    row("Threshold", threshold(inUse), threshold(limit)),
    row("Rejected", ...rejected.map((count) => percent(count / fruit.length))),
  );
  $("apply").disabled = $("reset").disabled = limit === inUse;
  showMovers(limit);
}

function propose(value) {
  const rounded = Math.max(-2, Math.min(2, Number(value.toFixed(3))));
  proposed = rounded === inUse ? undefined : rounded;
  if (Math.abs(rounded) > $("threshold").max) Object.assign($("threshold"), { min: -2, max: 2 });
  render();
}

export async function refresh() {
  const scores = await get("/api/scores");
  fruit = scores.fruit;
  $("no-effect").hidden = scores.has_effect;
  inUse = Number(scores.threshold.toFixed(3));
  if (proposed === inUse) proposed = undefined;
  if (proposed === undefined) fitScale();
  render();
}

$("threshold").addEventListener("input", (event) => propose(event.target.valueAsNumber));
$("lower").addEventListener("click", () => propose((proposed ?? inUse) - STEP));
$("raise").addEventListener("click", () => propose((proposed ?? inUse) + STEP));
$("reset").addEventListener("click", () => propose(inUse));
$("apply").addEventListener("click", () =>
  change("/api/threshold", { threshold: proposed }, `The threshold is now ${threshold(proposed)}.`),
);
