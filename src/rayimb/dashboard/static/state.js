// View state is stored in the URL's query string, so that a view can be reloaded or bookmarked.

export function getQueryParameter(name) {
  return new URLSearchParams(location.search).get(name);
}

/** Set the query parameter `name` without navigating. An empty `value` removes it. */
export function setQueryParameter(name, value) {
  const url = new URL(location);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  history.replaceState(null, "", url);
}

export async function fetchJson(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`The server responded with status ${response.status}.`);
  return response.json();
}
