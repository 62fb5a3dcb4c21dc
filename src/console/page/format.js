// Figures and names as people read them.

const NONE = "–";

export const whole = (value) => (value == null ? NONE : Math.round(value).toLocaleString());

export const percent = (share) => (Number.isFinite(share) ? `${(share * 100).toFixed(1)}%` : NONE);

/** With a point, as in the configuration file. */
export const score = (value, digits = 2) =>
  value == null ? NONE : `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;

/** One that was typed into the file may have a third decimal. */
export const threshold = (value) => score(value, Number(value.toFixed(2)) === Number(value.toFixed(3)) ? 2 : 3);

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const time = (ms) => new Date(ms).toLocaleTimeString();

const CALENDAR = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

export const dayAndTime = (ms) => CALENDAR.format(ms);

/** A board with no clock may end a lot before it began. */
export const period = (fromMs, toMs) =>
  toMs > fromMs
    ? CALENDAR.formatRange(fromMs, toMs)
    : `${dayAndTime(fromMs)} – ${toMs === null ? "now" : dayAndTime(toMs)}`;

export const toneOfGrade = (grade) => (grade === "intact" ? "good" : grade === "cracked" ? "bad" : "wait");
