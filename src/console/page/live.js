// The live view: the picture, and the figures round it.

import { get } from "./api.js";
import { $, badge, html, pause, row, show, svg } from "./dom.js";
import { capital, percent, toneOfGrade, whole } from "./format.js";
import { draw } from "./picture.js";
import { whenStatus } from "./status.js";

const STALE_MS = 1500;
const MISSES = {
  late: "too late",
  no_lane: "in no lane",
  actuator: "with the board out of reach",
  belt_unknown: "with the belt's motion unknown",
  stopped: "on their way at a stop",
  valve_limit: "beyond a valve's limits",
  blocked: "with firing blocked",
};

let view;
/** When the picture on show was made, by this device's clock. */
let madeAt;
let bestFocus = 0;

function showLanes({ status, recent }) {
  const counts = (name, ledger, rates) =>
    row(
      name,
      whole(rates?.fruit_per_min),
      percent(rates?.rejected_share),
      whole(ledger.passed),
      whole(ledger.rejected),
      ledger.missed > 0 ? badge("warn", whole(ledger.missed)) : "0",
    );
  show(
    $("lanes").tBodies[0],
    status.lanes.map((ledger, index) => counts(`${index + 1}`, ledger, recent.lanes[index])),
  );
  show($("lanes").tFoot, counts("All", status.ledger, recent.belt));
  const reasons = Object.entries(status.ledger.missed_because).filter(([, count]) => count > 0);
  const missed = reasons.map(([why, count]) => `${whole(count)} ${MISSES[why] ?? why.replaceAll("_", " ")}`).join(", ");
  show($("lanes-note"), "Rates are of the last minute, and counts since the start.", missed && ` Missed: ${missed}.`);
}

function showLatency({ budget, recent }) {
  const limitMs = Math.max(1, budget.allowed_ms);
  const warnMs = Math.min(budget.warn_ms, limitMs);
  show($("latency"), whole(recent.p99_ms));
  show($("budget"), `ms of ${whole(limitMs)} allowed`);
  Object.assign($("budget-used"), { max: limitMs, low: warnMs, high: limitMs, optimum: 0, value: recent.p99_ms ?? 0 });
  const alarm =
    recent.p99_ms > limitMs ? badge("bad", "Too slow") : recent.p99_ms > warnMs ? badge("warn", "Slow") : "";
  show($("latency-title"), "Time to a verdict, 99% of frames", alarm);
  show($("latency-note"), `Median ${whole(recent.p50_ms)} ms, at ${whole(recent.frames_per_s)} frames a second`);
  const worstMs = Math.max(1, ...recent.slowest_ms);
  const bar = (ms, index, all) =>
    svg("rect", { x: 60 - all.length + index, width: 0.7, y: 1 - ms / worstMs, height: ms / worstMs });
  show($("slowest"), recent.slowest_ms.map(bar));
  show($("slowest-note"), `Slowest frame each second, up to ${whole(worstMs)} ms`);
}

function showSorted({ sorted }) {
  const total = sorted.reduce((sum, { fruit }) => sum + fruit, 0);
  const share = ({ grade, exit, fruit }) => {
    const bar = html("div");
    bar.style.width = `${((100 * fruit) / total).toFixed(1)}%`;
    return html(
      "li",
      { "data-tone": toneOfGrade(grade) },
      html("span", {}, capital(grade), html("span", { class: "quiet" }, ` → ${exit ?? "pass"}`)),
      html("strong", {}, whole(fruit)),
      html("span", {}, percent(fruit / total)),
      html("div", { class: "track" }, bar),
    );
  };
  const commonestFirst = [...sorted].sort((a, b) => b.fruit - a.fruit);
  show($("sorted"), total > 0 ? commonestFirst.map(share) : html("li", { class: "quiet" }, "No fruit yet"));
}

whenStatus((now) => {
  view = now.view;
  show($("rate"), whole(now.recent.belt.fruit_per_min));
  show($("reject-rate"), percent(now.recent.belt.rejected_share));
  show($("speed"), whole(now.status.belt_speed_mm_s));
  showLanes(now);
  showLatency(now);
  showSorted(now);
});

/** The body is a line of JSON, and then the JPEG that it describes. */
async function readPicture(response) {
  if (response.status === 204) return undefined;
  const madeAt = Date.now() - response.headers.get("x-age-ms");
  const bytes = new Uint8Array(await response.arrayBuffer());
  const end = bytes.indexOf(0x0a);
  const scene = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
  const bitmap = await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" }));
  return { ...scene, bitmap, madeAt, number: response.headers.get("x-picture") };
}

function showAge() {
  const ageMs = Date.now() - madeAt;
  const isFresh = ageMs < STALE_MS;
  $("picture-note").hidden = isFresh;
  show(
    $("picture-note"),
    madeAt ? `Not live: this picture is ${whole(ageMs / 1000)} s old` : "Waiting for the picture",
  );
  if (!isFresh) show($("focus"), whole(null));
}

export function open() {
  madeAt = undefined;
  bestFocus = 0;
  showAge();
}

/** It asks only while someone can see the answer, as the daemon makes no picture unasked. */
async function watch() {
  for (let seen = 0; ;) {
    if (document.hidden || $("view-live").hidden || !view) {
      await pause(100);
      continue;
    }
    const picture = await get(`/api/picture?after=${seen}`, 4000, readPicture).catch(() => pause(500));
    if (!picture) continue;
    ({ number: seen, madeAt } = picture);
    draw($("picture"), picture, view);
    picture.bitmap.close();
    bestFocus = Math.max(bestFocus, picture.focus ?? 0);
    show($("focus"), whole(picture.focus));
    show($("best-focus"), `best ${whole(bestFocus)}`);
    showAge();
  }
}

setInterval(showAge, 250);
watch();
