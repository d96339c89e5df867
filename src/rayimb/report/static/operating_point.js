// The controls of the operating point. They select a threshold of the sweep in the figure's `layout.meta`.
// The report concatenates this module with others, so it has no imports.

const PRECISION_CURVE_INDEX = 0;
const PRECISION_MARKER_INDEX = 1;
const COST_CURVE_INDEX = 2;
const COST_MARKER_INDEX = 3;
// The threshold that the user has selected, by card. Its index changes when a live run updates the sweep.
const thresholdsByCard = new WeakMap();

function getSweep(card) {
  return card.querySelector(".plot").layout?.meta?.sweep;
}

function getControl(card, name) {
  return card.querySelector(`[name="${name}"]`);
}

/** Return the cost per row at every threshold, or null if a cost input of `card` is invalid. */
function computeMeanCosts(card, sweep) {
  const inputs = Object.keys(sweep.costs).map((name) => getControl(card, name));
  if (!inputs.every((input) => input.validity.valid)) return null;
  const sumCosts = (index) =>
    inputs.reduce((total, input) => total + input.valueAsNumber * sweep.outcome_counts[input.name][index], 0);
  return sweep.thresholds.map((_, index) => sumCosts(index) / sweep.row_count);
}

function findMinIndex(values) {
  return values.lastIndexOf(Math.min(...values));
}

function findSelectedIndex(card, sweep) {
  if (!thresholdsByCard.has(card)) return sweep.default_index;
  return findMinIndex(sweep.thresholds.map((threshold) => Math.abs(threshold - thresholdsByCard.get(card))));
}

/** Display the selected threshold of `card` in its slider, its values and its figure. */
function renderOperatingPoint(card) {
  const sweep = getSweep(card);
  const plot = card.querySelector(".plot");
  const index = findSelectedIndex(card, sweep);
  const meanCosts = computeMeanCosts(card, sweep);
  const { x: recalls, y: precisions } = plot.data[PRECISION_CURVE_INDEX];
  const formatCount = (name) => sweep.outcome_counts[name][index].toLocaleString("en", { maximumFractionDigits: 1 });
  const texts = {
    threshold: String(sweep.thresholds[index]),
    precision: precisions[index]?.toFixed(3),
    recall: recalls[index]?.toFixed(3),
    cost: meanCosts?.[index].toLocaleString("en", { maximumSignificantDigits: 4 }),
    false_positive: formatCount("false_positive"),
    false_negative: formatCount("false_negative"),
    note: sweep.note,
  };
  for (const element of card.querySelectorAll("[data-value]")) {
    element.textContent = texts[element.dataset.value] ?? "-";
  }
  const slider = getControl(card, "threshold");
  Object.assign(slider, { max: sweep.thresholds.length - 1, value: index, ariaValueText: texts.threshold });
  getControl(card, "lowest_cost").disabled = !meanCosts;
  const coordinates = {
    x: [[recalls[index]], recalls, [recalls[index]]],
    y: [[precisions[index]], meanCosts ?? [], [meanCosts?.[index]]],
  };
  Plotly.restyle(plot, coordinates, [PRECISION_MARKER_INDEX, COST_CURVE_INDEX, COST_MARKER_INDEX]);
}

function handleFigureRendered({ target }) {
  const card = target.closest(".card");
  const panel = card?.querySelector(".operating-point");
  if (!panel) return;
  const sweep = getSweep(card);
  panel.hidden = !sweep;
  if (!sweep) return;
  // A default value applies only until the user edits the input.
  for (const [name, cost] of Object.entries(sweep.costs)) getControl(card, name).defaultValue = cost;
  renderOperatingPoint(card);
}

function handleControlEvent({ target, type }) {
  const isActivated = target.matches(type === "click" ? ".operating-point button" : ".operating-point input");
  if (!isActivated) return;
  const card = target.closest(".card");
  const sweep = getSweep(card);
  if (target.name === "reset") thresholdsByCard.delete(card);
  if (target.name === "threshold") thresholdsByCard.set(card, sweep.thresholds[target.valueAsNumber]);
  if (target.name === "lowest_cost") {
    thresholdsByCard.set(card, sweep.thresholds[findMinIndex(computeMeanCosts(card, sweep))]);
  }
  renderOperatingPoint(card);
}

document.addEventListener("figure-rendered", handleFigureRendered);
document.addEventListener("input", handleControlEvent);
document.addEventListener("click", handleControlEvent);
