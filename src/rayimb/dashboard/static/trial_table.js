// The trial table. Field texts are inserted as text nodes and never parsed as HTML.

import { preserveControlState } from "./focus.js";
import { fetchJson, getQueryParameter, setQueryParameter } from "./state.js";
import { filterRows, getFieldText, getFieldValue, sortRows } from "./trial_query.js";

const PAGE_SIZE = 15;
const DEFAULT_SORT = "-trial";
const TRAILING_COLUMNS = ["node", "device"];
const TEXT_COLUMNS = ["trial", "method", "status", ...TRAILING_COLUMNS];

let table = null;

/** Fetch the trials that changed since the last call, and render them. */
export async function updateTrialTable() {
  const card = document.querySelector("#trials");
  if (!card) return;
  if (table?.card !== card) initializeTable(card);
  const update = await fetchJson(`${card.dataset.url}.json?after=${table.revision}`);
  if (table.revision && table.createdAt !== update.created_at) {
    // Another run has replaced this one, so the cached rows are invalid.
    location.reload();
    return;
  }
  table.createdAt = update.created_at;
  table.revision = update.revision;
  table.metricName = update.metric_name;
  table.metricSign = update.metric_sign;
  table.bestTrialIndices = update.best_trial_indices;
  for (const { search, ...fields } of update.rows) {
    if (getFieldValue(search) !== Number(card.dataset.searchIndex)) continue;
    table.rowsByTrial.set(getFieldValue(fields.trial), new Map(Object.entries(fields)));
    for (const columnName of Object.keys(fields)) table.columnNames.add(columnName);
  }
  if (update.rows.length || !table.rowsByTrial.size) renderTable();
}

/** Restrict the table to the set `trialIndices`. null removes the restriction. */
export function setSelectedTrials(trialIndices) {
  if (!table || (!trialIndices && !table.selectedTrials)) return;
  table.selectedTrials = trialIndices;
  table.card.querySelector("#clear-selection").hidden = !trialIndices;
  renderTable();
}

function initializeTable(card) {
  table = { card, rowsByTrial: new Map(), columnNames: new Set(), revision: 0, selectedTrials: null };
  const filterInput = card.querySelector("input");
  filterInput.value = getQueryParameter("filter") ?? "";
  filterInput.addEventListener("input", () => {
    setQueryParameter("filter", filterInput.value);
    showPage(0);
  });
  card.addEventListener("click", handleClick);
}

function handleClick({ target }) {
  const { pageStep, sort } = target.dataset;
  if (pageStep) showPage(table.pageIndex + Number(pageStep));
  if (sort) toggleSort(sort);
  // A click on a row follows its link, unless it ends a text selection.
  if (!target.closest("a") && getSelection().isCollapsed) target.closest("tbody tr")?.querySelector("a").click();
}

function showPage(pageIndex) {
  setQueryParameter("page", pageIndex ? pageIndex + 1 : null);
  renderTable();
}

/** Return the sorted column and its direction: 1 for ascending, -1 for descending. */
function getSortOrder() {
  const sort = getQueryParameter("sort") ?? DEFAULT_SORT;
  if (sort.startsWith("-")) return { columnName: sort.slice(1), direction: -1 };
  return { columnName: sort, direction: 1 };
}

/** Sort by `columnName`, or reverse the order if it is already sorted. Scores start with the best. */
function toggleSort(columnName) {
  const currentOrder = getSortOrder();
  const initialDirection = columnName === "score" ? -table.metricSign : 1;
  const direction = columnName === currentOrder.columnName ? -currentOrder.direction : initialDirection;
  setQueryParameter("sort", direction < 0 ? `-${columnName}` : columnName);
  showPage(0);
}

function getTrialIndex(row) {
  return getFieldValue(row.get("trial"));
}

/** Return the sorted rows that match the filter and the selection, and the filter's hint. */
function getMatchingRows() {
  const allRows = [...table.rowsByTrial.values()];
  const { rows, hint } = filterRows(allRows, getQueryParameter("filter") ?? "", [...table.columnNames], table.metricName);
  const selectedRows = rows.filter((row) => table.selectedTrials?.has(getTrialIndex(row)) ?? true);
  return { rows: sortRows(selectedRows, getSortOrder()), hint };
}

function renderTable() {
  const { card } = table;
  const { rows, hint } = getMatchingRows();
  const lastPageIndex = Math.max(Math.ceil(rows.length / PAGE_SIZE) - 1, 0);
  const pageNumber = Number.parseInt(getQueryParameter("page")) || 1;
  table.pageIndex = Math.min(Math.max(pageNumber - 1, 0), lastPageIndex);
  const startIndex = table.pageIndex * PAGE_SIZE;
  const pageRows = rows.slice(startIndex, startIndex + PAGE_SIZE);
  const columnNames = [...table.columnNames].sort(
    (left, right) => TRAILING_COLUMNS.includes(left) - TRAILING_COLUMNS.includes(right),
  );
  const headerRow = createElement("tr", {}, ...columnNames.map(createHeaderCell));
  preserveControlState(() => {
    replaceChangedRows(card.querySelector("thead"), [headerRow]);
    replaceChangedRows(card.querySelector("tbody"), pageRows.map((row) => createBodyRow(row, columnNames)));
  });
  card.querySelector("#filter-hint").textContent = hint;
  card.querySelector("output").textContent = formatRowRange(startIndex, pageRows.length, rows.length);
  card.querySelector('[data-page-step="-1"]').disabled = table.pageIndex === 0;
  card.querySelector('[data-page-step="1"]').disabled = table.pageIndex === lastPageIndex;
}

/** Make `section` consist of `rows`. Replacing an unchanged row would cancel a click or a text selection. */
function replaceChangedRows(section, rows) {
  for (const [index, row] of rows.entries()) {
    const currentRow = section.children[index];
    if (!currentRow) section.append(row);
    else if (!currentRow.isEqualNode(row)) currentRow.replaceWith(row);
  }
  while (section.children.length > rows.length) section.lastElementChild.remove();
}

function formatRowRange(startIndex, pageRowCount, matchCount) {
  const rangeText = matchCount ? `${startIndex + 1}–${startIndex + pageRowCount} of ${matchCount}` : "No trials";
  const totalCount = table.rowsByTrial.size;
  if (matchCount === totalCount) return rangeText;
  return `${rangeText}, ${table.selectedTrials ? "selected" : "filtered"} from ${totalCount}`;
}

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

function getColumnClass(columnName) {
  return TEXT_COLUMNS.includes(columnName) ? "text-column" : "";
}

function createHeaderCell(columnName) {
  // A line may break after each underscore.
  const [firstWord, ...otherWords] = columnName.split(/(?<=_)/);
  const label = [firstWord, ...otherWords.flatMap((word) => [createElement("wbr"), word])];
  const button = createElement("button", { type: "button" }, ...label);
  button.dataset.sort = columnName;
  const cell = createElement("th", { className: getColumnClass(columnName) }, button);
  const sortOrder = getSortOrder();
  if (columnName === sortOrder.columnName) cell.ariaSort = sortOrder.direction > 0 ? "ascending" : "descending";
  return cell;
}

function createCellContent(row, columnName) {
  const text = getFieldText(row.get(columnName));
  switch (columnName) {
    case "trial":
      return createElement("a", { href: `${table.card.dataset.url}/${getTrialIndex(row)}` }, text);
    case "status":
      return createElement("span", { className: `status ${text}` }, text);
    default:
      return text;
  }
}

function createBodyRow(row, columnNames) {
  const cells = columnNames.map((columnName) =>
    createElement("td", { className: getColumnClass(columnName) }, createCellContent(row, columnName)),
  );
  const isBest = table.bestTrialIndices.includes(getTrialIndex(row));
  return createElement("tr", isBest ? { className: "highlighted", title: "The best trial of this search" } : {}, ...cells);
}
