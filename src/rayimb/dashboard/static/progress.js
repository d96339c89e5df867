// The progress bar of a live run.

import { fetchJson } from "./state.js";

export async function updateProgress() {
  const card = document.querySelector(".progress");
  if (!card) return;
  const { title, caption, fraction } = await fetchJson(card.dataset.url);
  card.querySelector("h3").textContent = title;
  card.querySelector("span").textContent = caption;
  const bar = card.querySelector("progress");
  if (fraction === null) bar.removeAttribute("value");
  else bar.value = fraction;
}
