// Shared by the report and the dashboard: figure rendering and the copy button of code blocks.

const PLOTLY_CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  // The default mode bar has a button that uploads the figure to plotly's cloud.
  showSendToCloud: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
};
const COPY_CONFIRMATION_MILLISECONDS = 1500;
// Maps the scroll container of a plot to { figure, variantIndex }.
const renderedFigures = new WeakMap();
const containerObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (!target.isConnected) {
      containerObserver.unobserve(target);
      continue;
    }
    const { figure, variantIndex } = renderedFigures.get(target);
    if (findVariantIndex(figure.layout, target) === variantIndex) continue;
    // Rendering changes the container's height, which is an error inside this callback.
    setTimeout(() => renderFigure(target.firstElementChild, renderedFigures.get(target).figure));
  }
});

/** Return the index of the variant of `layout` for the width of `container`, or -1 for `layout` itself. */
function findVariantIndex(layout, container) {
  return (layout.meta?.variants ?? []).findIndex((variant) => container.clientWidth < variant.max_width);
}

/** Copy the values of `changes` into the nested objects and arrays of `target`. */
function mergeInto(target, changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (typeof value === "object" && target[key]) mergeInto(target[key], value);
    else target[key] = value;
  }
}

/** Render or update `figure` in `element`, and then dispatch the event `figure-rendered` on it. */
export async function renderFigure(element, figure) {
  const container = element.parentElement;
  const variantIndex = findVariantIndex(figure.layout, container);
  renderedFigures.set(container, { figure, variantIndex });
  containerObserver.observe(container);
  // plotly modifies its arguments.
  const { data, layout } = structuredClone(figure);
  if (variantIndex >= 0) mergeInto(layout, layout.meta.variants[variantIndex].layout);
  const isEmpty = data.length === 0;
  // A constant uirevision preserves the zoom and the hidden traces across updates.
  layout.uirevision = isEmpty ? "empty" : "populated";
  // On a touch screen, a drag scrolls the page instead of zooming the figure.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  element.style.height = `${layout.height}px`;
  element.style.minWidth = `${layout.meta?.min_width ?? 0}px`;
  await Plotly.react(element, data, layout, { ...PLOTLY_CONFIG, staticPlot: isEmpty });
  element.dispatchEvent(new Event("figure-rendered", { bubbles: true }));
}

/** Return the figure that is embedded in the card of the plot `element`. */
export function readEmbeddedFigure(element) {
  return JSON.parse(element.closest(".card").querySelector("script").textContent);
}

/** Copy the code that follows `button`, or select it if the clipboard is unavailable. */
async function copyCode(button) {
  const codeElement = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(codeElement.textContent);
  } catch {
    getSelection().selectAllChildren(codeElement);
    return;
  }
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, COPY_CONFIRMATION_MILLISECONDS);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("button.copy")) copyCode(target);
});
