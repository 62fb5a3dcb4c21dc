// Follows the daemon's state, and shows it above every view. Silence is never shown as health.

import { Refusal, get } from "./api.js";
import { $, html, pause, show } from "./dom.js";
import { capital, time } from "./format.js";

const POLL_MS = 400;
const TIMEOUT_MS = 1500;
const TONES = { sorting: "good", degraded: "warn", starting: "wait", fault: "bad" };

const listeners = [];
let heardAt;
let version;
let line = "culler";

export const isLost = () => document.body.classList.contains("is-lost");

export const whenStatus = (listener) => listeners.push(listener);

function showState(tone, name, causes) {
  document.body.classList.toggle("is-lost", tone === "lost");
  document.title = `${name} · ${line}`;
  $("state").dataset.tone = tone;
  $("state-icon").setAttribute("href", `#icon-${tone}`);
  show($("state-name"), name);
  show(
    $("causes"),
    causes.map((cause) => html("li", {}, capital(cause))),
  );
}

function hear(now) {
  // After an upgrade, the page that goes with it.
  if ((version ??= now.version) !== now.version) location.reload();
  heardAt = Date.now();
  line = now.line ? `${now.machine} / ${now.line}` : now.machine;
  const { state, concerns } = now.status;
  const gravestFirst = [...concerns].sort((a, b) => (b.state === state) - (a.state === state));
  showState(
    TONES[state],
    capital(state),
    gravestFirst.map((concern) => concern.cause),
  );
  show($("line"), line);
  show($("recipe-now"), now.recipe ?? "None");
  show($("lot-now"), now.lot?.name ?? "None");
  $("sign-out").hidden = !now.has_password;
  for (const listener of listeners) listener(now);
}

function lose(error) {
  const why = error instanceof Refusal ? error.message : "It may have stopped, or the network may be down.";
  const since = heardAt ? `The figures below are from ${time(heardAt)}.` : "";
  showState("lost", "No answer from the sorter", [`${why} ${since}`]);
}

async function follow() {
  for (;;) {
    const now = await get("/api/status", TIMEOUT_MS).catch(lose);
    if (now) hear(now);
    await pause(POLL_MS);
  }
}

// A tablet that wakes must not show the state that it fell asleep on.
document.addEventListener("visibilitychange", () => {
  if (Date.now() - heardAt > TIMEOUT_MS + POLL_MS && !isLost()) showState("wait", "Connecting", []);
});
follow();
