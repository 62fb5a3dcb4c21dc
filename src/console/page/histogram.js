// The histogram of scores, with the threshold in use and the one proposed.

import { show, svg } from "./dom.js";
import { score } from "./format.js";

const BINS = 80;
/** In percent of the height. */
const [TOP, FLOOR] = [10, 90];

export function drawHistogram(chart, scores, [low, high], inUse, proposed) {
  const across = (value) => (100 * (value - low)) / (high - low);
  const bins = Array.from({ length: BINS }, () => ({ under: 0, over: 0 }));
  for (const value of scores) {
    const index = Math.max(0, Math.min(BINS - 1, Math.floor((across(value) * BINS) / 100)));
    bins[index][value > proposed ? "over" : "under"] += 1;
  }
  const most = Math.max(1, ...bins.map(({ under, over }) => under + over));
  // Heights go by the square root, or the few fruit near the threshold would not show.
  const height = (count) => (FLOOR - TOP) * Math.sqrt(count / most);
  const box = (kind, x, width, tall) =>
    svg("rect", { class: kind, x: `${x}%`, width: `${width}%`, y: `${FLOOR - tall}%`, height: `${tall}%` });
  const bars = bins.flatMap(({ under, over }, index) => {
    const [x, width, tall] = [(100 * (index + 0.1)) / BINS, 80 / BINS, height(under + over)];
    const parts = [
      over > 0 && box("over", x, width, tall),
      under > 0 && box("under", x, width, (tall * under) / (under + over)),
    ];
    return parts.filter(Boolean);
  });
  const upright = (kind, value) =>
    svg("line", { class: kind, x1: `${across(value)}%`, x2: `${across(value)}%`, y1: `${TOP - 2}%`, y2: `${FLOOR}%` });
  const label = (text, value, y) => svg("text", { x: `${across(value)}%`, y: `${y}%` }, text);
  const ticks = Array.from({ length: 5 }, (_, index) => low + ((high - low) * index) / 4);
  show(
    chart,
    box("between", across(Math.min(inUse, proposed)), Math.abs(across(inUse) - across(proposed)), FLOOR - TOP + 2),
    bars,
    svg("line", { x1: "0", x2: "100%", y1: `${FLOOR}%`, y2: `${FLOOR}%` }),
    ticks.map((tick) => label(tick === 0 ? "0" : score(tick), tick, 98)),
    upright("in-use", inUse),
    label("In use", inUse, 5),
    upright("proposed", proposed),
  );
}
