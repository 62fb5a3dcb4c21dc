// Draws the camera's picture, with the lanes and the judged fruit over it.

import { capital, score, toneOfGrade } from "./format.js";

const ARROWS = { left: "←", right: "→", up: "↑", down: "↓" };
const STYLES = {
  good: { colour: "#7be3a4", ink: "#0c2416", mark: "✓ ", linePx: 2, dash: [] },
  bad: { colour: "#e0301e", ink: "#fff", mark: "✕ ", linePx: 4, dash: [] },
  wait: { colour: "#e8eef5", ink: "#17222e", mark: "", linePx: 2, dash: [6, 4] },
};
const LANE = { colour: "#000a", ink: "#fff" };
const TAG_PX = 26;

export function draw(canvas, { bitmap, fruit }, view) {
  const aspect = bitmap.width / bitmap.height;
  // The canvas has the screen's own pixels, so that the writing is sharp.
  const width = Math.min(canvas.clientWidth, parseFloat(getComputedStyle(canvas).maxHeight) * aspect);
  const size = [width, width / aspect];
  const [columns, rows] = size.map((side) => Math.round(side * devicePixelRatio));
  if (columns === 0) return;
  if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.font = `600 16px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  pen.drawImage(bitmap, 0, 0, ...size);
  drawRegion(pen, size, view.region);
  drawLanes(pen, size, view);
  for (const one of fruit) drawFruit(pen, size, one);
}

const inPixels = ([x0, y0, x1, y1], [width, height]) => [
  x0 * width,
  y0 * height,
  (x1 - x0) * width,
  (y1 - y0) * height,
];

/** Shades what is not looked at. */
function drawRegion(pen, size, region) {
  pen.beginPath();
  pen.rect(0, 0, ...size);
  pen.rect(...inPixels(region, size));
  pen.fillStyle = "#0009";
  pen.fill("evenodd");
}

function drawLanes(pen, size, { lanes, direction }) {
  const isHorizontal = direction === "left" || direction === "right";
  const point = (along, across) =>
    isHorizontal ? [along * size[0], across * size[1]] : [across * size[0], along * size[1]];
  pen.beginPath();
  for (const edge of new Set(lanes.flat().filter((edge) => edge > 0 && edge < 1))) {
    pen.moveTo(...point(0, edge));
    pen.lineTo(...point(1, edge));
  }
  // Light dashes on a dark line show on a belt of any colour.
  for (const [colour, dash] of [
    ["#0005", []],
    ["#fffc", [10, 10]],
  ]) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 });
    pen.setLineDash(dash);
    pen.stroke();
  }
  lanes.forEach(([from], index) => {
    const [x, y] = point(0, from);
    const text = lanes.length > 6 ? `${index + 1}` : `Lane ${index + 1} ${ARROWS[direction]}`;
    drawTag(pen, size, text, x + 8, y + 8, LANE);
  });
}

function drawFruit(pen, size, fruit) {
  const style = STYLES[toneOfGrade(fruit.grade)];
  const [x, y, width, height] = inPixels(fruit.box, size);
  Object.assign(pen, { strokeStyle: style.colour, lineWidth: style.linePx });
  pen.setLineDash(style.dash);
  pen.strokeRect(x, y, width, height);
  // One that is only entering has no verdict yet, and its tag would cover the lane's.
  if (!fruit.grade && fruit.box.some((edge) => edge < 0.01 || edge > 0.99)) return;
  const text = fruit.grade ? `${style.mark}${capital(fruit.grade)} ${score(fruit.score)}` : capital(fruit.class);
  drawTag(pen, size, text, x - style.linePx / 2, y >= TAG_PX ? y - TAG_PX : y + height, style);
}

function drawTag(pen, [width], text, x, y, { colour, ink }) {
  const length = pen.measureText(text).width + 14;
  const left = Math.max(0, Math.min(x, width - length));
  pen.fillStyle = colour;
  pen.fillRect(left, y, length, TAG_PX);
  pen.fillStyle = ink;
  pen.fillText(text, left + 7, y + TAG_PX / 2 + 1);
}
