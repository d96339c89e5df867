// Brushing: selecting trials by dragging along the axes of the parallel coordinates plot.

import { getQueryParameter, setQueryParameter } from "./state.js";
import { setSelectedTrials } from "./trial_table.js";

const SELECTION_COLOR = "#1b8a5a";
const MAX_THICK_LINE_COUNT = 20;
// The query parameter `selection` is a list of these. It names the axes, whose indices change in a search.
const RANGE_PATTERN = /(?<axisName>[^,:]+):(?<low>-?[\d.]+):(?<high>-?[\d.]+)/g;

function readRanges() {
  return [...(getQueryParameter("selection") ?? "").matchAll(RANGE_PATTERN)].map(({ groups }) => groups);
}

function getAxisNames(layout) {
  return layout.meta.axis_names.map(encodeURIComponent);
}

export function hasBrushRanges() {
  return readRanges().length > 0;
}

/** Store the ranges that are dragged on `element` in the URL, and call `rerender` after each change. */
export function enableBrush(element, rerender) {
  const setRanges = (ranges) => {
    setQueryParameter("selection", ranges.map(({ axisName, low, high }) => `${axisName}:${low}:${high}`).join());
    setQueryParameter("page", null);
    setTimeout(rerender);
  };
  element.on("plotly_selected", (event) => {
    if (!event?.range) return;
    const { x, y } = event.range;
    const axisName = getAxisNames(element.layout)[Math.round((x[0] + x[1]) / 2)];
    const ranges = readRanges().filter((range) => range.axisName !== axisName);
    if (axisName) ranges.push({ axisName, low: Math.min(...y).toFixed(3), high: Math.max(...y).toFixed(3) });
    setRanges(ranges);
  });
  const clearRanges = () => setRanges([]);
  element.on("plotly_doubleclick", clearRanges);
  element.on("plotly_deselect", clearRanges);
  document.querySelector("#clear-selection").addEventListener("click", clearRanges);
}

/** Return a copy of `figure` that highlights the selected trials, and filter the trial table to them. */
export function applyBrush(figure) {
  const { data, layout } = structuredClone(figure);
  const vertexTrace = data.find((trace) => trace.uid === "vertices");
  if (!vertexTrace) return figure;
  // A new selectionrevision makes plotly remove its selection box.
  Object.assign(layout, { dragmode: "select", selectdirection: "d", selections: [], selectionrevision: Math.random() });
  const ranges = getAxisRanges(getAxisNames(layout));
  if (!ranges.length) {
    setSelectedTrials(null);
    return { data, layout };
  }
  const polylines = findSelectedPolylines(vertexTrace, ranges);
  setSelectedTrials(new Set(polylines.keys()));
  for (const trace of data) trace.opacity = 0.25;
  data.push(createSelectionTrace([...polylines.values()]));
  layout.shapes = ranges.map(createRangeShape);
  return { data, layout };
}

function getAxisRanges(axisNames) {
  return readRanges()
    .map(({ axisName, low, high }) => ({ axisIndex: axisNames.indexOf(axisName), low: Number(low), high: Number(high) }))
    .filter(({ axisIndex }) => axisIndex >= 0);
}

/** Return, by trial index, the vertices of the trials that pass through all of `ranges`. */
function findSelectedPolylines({ x, y, customdata }, ranges) {
  const vertices = customdata.map((trialIndex, index) => ({ trialIndex, x: x[index], y: y[index] }));
  const polylines = Map.groupBy(vertices, (vertex) => vertex.trialIndex);
  for (const [trialIndex, polyline] of polylines) {
    if (!ranges.every((range) => intersectsRange(polyline, range))) polylines.delete(trialIndex);
  }
  return polylines;
}

function intersectsRange(polyline, { axisIndex, low, high }) {
  return polyline.some(({ x, y }) => x === axisIndex && low <= y && y <= high);
}

function createSelectionTrace(polylines) {
  // A null coordinate separates two lines of one trace.
  const vertices = polylines.flatMap((polyline) => [...polyline, { x: null, y: null }]);
  return {
    x: vertices.map((vertex) => vertex.x),
    y: vertices.map((vertex) => vertex.y),
    mode: "lines",
    line: { color: SELECTION_COLOR, width: polylines.length > MAX_THICK_LINE_COUNT ? 0.6 : 1.6 },
    name: "selected",
    uid: "selected",
    hoverinfo: "skip",
  };
}

function createRangeShape({ axisIndex, low, high }) {
  const line = { color: SELECTION_COLOR, width: 8 };
  return { type: "line", x0: axisIndex, x1: axisIndex, y0: low, y1: high, line, opacity: 0.4 };
}
