// Asking before a change, making it, telling how it went, and undoing it.

import { get, post } from "./api.js";
import { $, show } from "./dom.js";
import { capital } from "./format.js";

const TOAST_MS = 5000;

const undoButtons = document.querySelectorAll("button.undo");
let toastTimer;
let refresh;
let isChanging = false;

/** Only good news goes away by itself. */
function tell(tone, text) {
  clearTimeout(toastTimer);
  $("toast").dataset.tone = tone;
  $("toast").hidden = false;
  $("toast-icon").setAttribute("href", `#icon-${tone}`);
  show($("toast-text"), text);
  if (tone === "good") toastTimer = setTimeout(() => ($("toast").hidden = true), TOAST_MS);
}

export const complain = (error) => tell("bad", capital(error.message));

export function whenChanged(listener) {
  refresh = listener;
}

/** Resolves to whether it was made. A second tap while one is under way does nothing. */
export async function change(path, body, done) {
  if (isChanging) return false;
  isChanging = true;
  tell("wait", "Applying…");
  try {
    const waiting = (await post(path, body)).needs_restart ?? [];
    await refresh();
    if (waiting.length > 0) tell("warn", `${done} These wait for a restart: ${waiting.join(", ")}.`);
    else tell("good", done);
    return true;
  } catch (error) {
    complain(error);
    return false;
  } finally {
    isChanging = false;
  }
}

export function confirmed(question, yes) {
  const dialog = $("question");
  show($("question-text"), question);
  show($("question-yes"), yes);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => dialog.addEventListener("close", () => answer(!!dialog.returnValue), { once: true }));
}

export async function refreshUndo() {
  const what = await get("/api/undo");
  for (const button of undoButtons) button.disabled = what === null;
  return what;
}

/** It may have been made in another view or on another screen, so it is named first. */
async function undo() {
  const what = await refreshUndo();
  if (what !== null && (await confirmed(`Undo ${what}?`, "Undo"))) {
    await change("/api/undo", {}, "The settings are as they were before that change.");
  }
}

for (const button of undoButtons) button.addEventListener("click", () => undo().catch(complain));
$("toast-close").addEventListener("click", () => ($("toast").hidden = true));
