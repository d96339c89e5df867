// Keeps the keyboard focus and the choices in forms while parts of a page are replaced.

const IDENTIFYING_ATTRIBUTES = ["href", "name", "data-parameter", "data-sort"];

/** Return a key that is equal for a control and for its replacement. */
function getControlKey(element) {
  const attributes = IDENTIFYING_ATTRIBUTES.map((name) => element.getAttribute(name));
  // A link in a table cell differs from a link elsewhere to the same page.
  return JSON.stringify([element.tagName, element.parentElement?.tagName, ...attributes]);
}

/** Call `update`, and then move the focus and the choices in forms to the elements that replaced theirs. */
export function preserveControlState(update) {
  const focusedElement = document.activeElement;
  const focusKey = getControlKey(focusedElement);
  const choices = new Map([...document.querySelectorAll("form select")].map(({ name, value }) => [name, value]));
  update();
  for (const menu of document.querySelectorAll("form select")) {
    const option = [...menu.options].find(({ value }) => value === choices.get(menu.name));
    if (option) option.selected = true;
  }
  if (document.activeElement === focusedElement) return;
  const controls = [focusedElement, ...document.querySelectorAll("a, button, select")];
  const replacement = controls.find((control) => control.isConnected && getControlKey(control) === focusKey);
  replacement?.focus({ preventScroll: true });
}
