// Lazy figures: a figure is fetched when it enters the viewport, and again after the run has changed.

import { applyBrush, enableBrush, hasBrushRanges } from "./brush.js";
import { readEmbeddedFigure, renderFigure } from "./common.js";
import { fetchJson } from "./state.js";

const DRAG_POLL_INTERVAL_MILLISECONDS = 100;
// Maps a plot element to { isVisible, isStale, isLoading, figure }.
const plotStates = new Map();
const viewportObserver = new IntersectionObserver(handleVisibilityChanges, { rootMargin: "100px" });
let plotlyPromise;

function handleVisibilityChanges(entries) {
  for (const { target, isIntersecting } of entries) {
    if (!plotStates.has(target)) continue;
    plotStates.get(target).isVisible = isIntersecting;
    loadPlot(target);
  }
}

/** Load plotly.js on first use, so that its start-up time does not delay the tables. */
function loadPlotly() {
  plotlyPromise ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    Object.assign(script, { src: "/static/plotly.min.js", onload: resolve, onerror: reject });
    document.head.append(script);
  });
  return plotlyPromise;
}

/** Wait until no drag is in progress on `element`, because rendering would cancel it. */
async function waitForDragEnd(element) {
  while (element.matches(":active")) {
    await new Promise((resolve) => setTimeout(resolve, DRAG_POLL_INTERVAL_MILLISECONDS));
  }
}

function isDrawn(element) {
  return "drawn" in element.dataset;
}

function supportsBrush(element) {
  return element.dataset.figure === "parallel";
}

/** Fetch and render the figure of `element` if it is stale, and visible or selecting the table's trials. */
async function loadPlot(element) {
  const state = plotStates.get(element);
  if (!state?.isStale || state.isLoading) return;
  if (!state.isVisible && !(supportsBrush(element) && hasBrushRanges())) return;
  state.isStale = false;
  state.isLoading = true;
  try {
    const { url } = element.dataset;
    const [figure] = await Promise.all([url ? fetchJson(url) : readEmbeddedFigure(element), loadPlotly()]);
    await waitForDragEnd(element);
    if (plotStates.has(element)) await renderPlot(element, figure);
  } catch (error) {
    if (!isDrawn(element)) element.textContent = `This figure cannot be displayed. ${error.message ?? ""}`;
  }
  state.isLoading = false;
  // The figure may have been invalidated while it was loading.
  loadPlot(element);
}

async function renderPlot(element, figure) {
  const isFirstRender = !isDrawn(element);
  plotStates.get(element).figure = figure;
  if (isFirstRender) element.textContent = "";
  await renderFigure(element, supportsBrush(element) ? applyBrush(figure) : figure);
  element.dataset.drawn = "";
  if (!isFirstRender) return;
  if (supportsBrush(element)) enableBrush(element, () => renderPlot(element, plotStates.get(element).figure));
  else if (element.dataset.trialsUrl) enableTrialLinks(element);
}

/** Open a trial's page when one of its points in `element` is clicked. */
function enableTrialLinks(element) {
  element.on("plotly_click", ({ points }) => {
    const trialIndex = points[0].customdata;
    if (Number.isInteger(trialIndex)) location.assign(`${element.dataset.trialsUrl}/${trialIndex}`);
  });
}

/** Start observing the plot elements that were added since the last call. */
export function observePlots() {
  for (const element of document.querySelectorAll(".plot")) {
    if (plotStates.has(element)) continue;
    plotStates.set(element, { isVisible: false, isStale: true, isLoading: false, figure: null });
    viewportObserver.observe(element);
  }
}

/** Mark every figure as stale, and reload the visible ones. */
export function invalidatePlots() {
  for (const [element, state] of plotStates) {
    state.isStale = true;
    loadPlot(element);
  }
}

/** Release the plots inside `block`, which is about to be removed. */
export function removePlots(block) {
  for (const element of block.querySelectorAll(".plot")) {
    viewportObserver.unobserve(element);
    plotStates.delete(element);
    window.Plotly?.purge(element);
  }
}
