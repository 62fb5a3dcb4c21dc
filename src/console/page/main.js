// Shows one view at a time, and keeps it up to date.

import { post } from "./api.js";
import { complain, refreshUndo, whenChanged } from "./changes.js";
import { $, pause } from "./dom.js";
import * as live from "./live.js";
import * as lots from "./lots.js";
import * as recipes from "./recipes.js";
import * as review from "./review.js";
import { isLost } from "./status.js";
import * as tune from "./tuning.js";

const REFRESH_MS = 2000;

/** Each may have `open`, called when it comes into sight, and `refresh`, called then and while it stays. */
const views = new Map(Object.entries({ live, tune, review, recipes, lots }));
let view;
let lastProblem;

async function refresh() {
  try {
    await Promise.all([view.refresh?.(), view !== live && refreshUndo()]);
    lastProblem = undefined;
  } catch (error) {
    // The banner tells of a lost link, and a problem that lasts is told once.
    if (!isLost() && error.message !== lastProblem) complain(error);
    lastProblem = error.message;
  }
}

function route() {
  const name = views.has(location.hash.slice(1)) ? location.hash.slice(1) : "live";
  for (const other of views.keys()) $(`view-${other}`).hidden = other !== name;
  for (const link of document.querySelectorAll("nav a")) {
    if (link.hash === `#${name}`) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  view = views.get(name);
  lastProblem = undefined;
  view.open?.();
  refresh();
}

async function keepFresh() {
  for (;;) {
    await pause(REFRESH_MS);
    if (!document.hidden && !isLost()) await refresh();
  }
}

$("sign-out").addEventListener("click", () => post("/api/sign-out").then(() => location.reload(), complain));
addEventListener("hashchange", route);
whenChanged(refresh);
route();
keepFresh();
