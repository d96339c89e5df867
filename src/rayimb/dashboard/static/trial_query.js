// Filtering and sorting of trial rows. A row maps column names to fields: a string or [number, text].

const MISSING_TEXT = "-";
const COMPARISON_PATTERN = /^(?<name>[^<>=!]+)(?<operator><=|>=|!=|<|>|==?)(?<operand>.*)$/;
const MAX_SUGGESTED_VALUES = 8;
const ORDER_OPERATORS = {
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
};
let collator;

export function getFieldValue(field) {
  return Array.isArray(field) ? field[0] : field;
}

export function getFieldText(field) {
  return Array.isArray(field) ? field[1] : (field ?? MISSING_TEXT);
}

function normalizeFieldText(field) {
  return getFieldText(field).toLowerCase().replaceAll(" ", "");
}

function normalizeQuery(query) {
  return query.toLowerCase().replace(/\s*([<>=!,]+)\s*/g, "$1");
}

/** Split `query` into terms. The metric's name, with or without its arguments, becomes the column `score`. */
function splitTerms(query, metricName) {
  const metricNames = [metricName, metricName.split(":")[0]].map((name) => RegExp.escape(normalizeQuery(name)));
  const metricPattern = new RegExp(`(?<=^|\\s)(${metricNames.join("|")})(?=[<>=!]|\\s|$)`, "g");
  return normalizeQuery(query).replace(metricPattern, "score").split(/\s+/).filter(Boolean);
}

/** Return the `rows` that match every term of `query`, ignoring case, and a hint about terms that cannot. */
export function filterRows(rows, query, columnNames, metricName) {
  const terms = rows.length ? splitTerms(query, metricName).map((term) => parseTerm(term, columnNames, rows)) : [];
  return {
    rows: rows.filter((row) => terms.every(({ matches }) => matches?.(row) ?? true)),
    hint: terms.flatMap(({ hint }) => hint ?? []).join(" "),
  };
}

/**
 * Parse `term`: a comparison such as score>0.7 or method=smote, or else a substring of any field.
 * Return { matches, hint }. A term that is incomplete or invalid has no predicate `matches`, and is ignored.
 */
function parseTerm(term, columnNames, rows) {
  const match = term.match(COMPARISON_PATTERN);
  if (!match) return parseSubstring(term, columnNames, rows);
  const { name, operator, operand } = match.groups;
  const columnName = columnNames.find((candidate) => candidate.toLowerCase() === name);
  if (!columnName) return { hint: `There is no column "${name}". The columns are ${columnNames.join(", ")}.` };
  if (!operand) return {};
  const number = Number(operand);
  if (operator in ORDER_OPERATORS) {
    if (Number.isNaN(number)) return { hint: `${name}${operator} needs a number, not "${operand}".` };
    if (rows.some((row) => Array.isArray(row.get(columnName)))) {
      return { matches: (row) => ORDER_OPERATORS[operator](getFieldValue(row.get(columnName)), number) };
    }
    return { hint: `${columnName} has no numbers. Use = or != with ${listValues(rows, columnName)}.` };
  }
  const text = operand.replace(/^[[(](.*)[\])]$/, "$1");
  const isEqual = (row) =>
    normalizeFieldText(row.get(columnName)) === text || getFieldValue(row.get(columnName)) === number;
  if (operator === "!=") return { matches: (row) => !isEqual(row) };
  if (rows.some(isEqual)) return { matches: isEqual };
  return { matches: isEqual, hint: `No trial has ${term}. Try ${listValues(rows, columnName)}.` };
}

function parseSubstring(term, columnNames, rows) {
  const matches = (row) => [...row.values()].some((field) => normalizeFieldText(field).includes(term));
  if (rows.some(matches)) return { matches };
  // The beginning of a column's name is an incomplete comparison.
  const candidates = columnNames.filter((name) => name.toLowerCase().startsWith(term));
  if (candidates.length) return { hint: `Add =, !=, < or > and a value to ${candidates.join(" or ")}.` };
  return { matches, hint: `No trial contains "${term}".` };
}

function listValues(rows, columnName) {
  const values = [...new Set(rows.map((row) => normalizeFieldText(row.get(columnName))))];
  return values.slice(0, MAX_SUGGESTED_VALUES).join(" or ");
}

function isMissing(value) {
  return value === undefined || value === MISSING_TEXT;
}

/** Return `rows` sorted by `columnName`. `direction` is 1 or -1. Missing values are always last. */
export function sortRows(rows, { columnName, direction }) {
  return rows.toSorted((leftRow, rightRow) => {
    const left = getFieldValue(leftRow.get(columnName));
    const right = getFieldValue(rightRow.get(columnName));
    if (isMissing(left) || isMissing(right)) return isMissing(left) - isMissing(right);
    if (typeof left === "number" && typeof right === "number") return direction * (left - right);
    collator ??= new Intl.Collator("en", { numeric: true });
    return direction * collator.compare(left, right);
  });
}
