// Polls the server for changes. Only changed blocks are replaced, so that the others keep their state.

import { preserveControlState } from "./focus.js";
import "./operating_point.js";
import { invalidatePlots, observePlots, removePlots } from "./plots.js";
import { updateProgress } from "./progress.js";
import { setQueryParameter } from "./state.js";
import { updateTrialTable } from "./trial_table.js";

const POLL_INTERVAL_MILLISECONDS = 1500;
const mainElement = document.querySelector("main");
// The HTML of each block as the server rendered it, before any script modified it.
const serverHtmlByBlock = new WeakMap([...mainElement.children].map((block) => [block, block.outerHTML]));
let updateQueue = Promise.resolve();

/** Make the page consist of `newBlocks`, reusing every existing block whose server HTML is unchanged. */
function reconcileBlocks(newBlocks) {
  const unmatchedBlocks = new Set(mainElement.children);
  const blocks = newBlocks.map((newBlock) => {
    const html = newBlock.outerHTML;
    const existingBlock = [...unmatchedBlocks].find((block) => serverHtmlByBlock.get(block) === html);
    if (existingBlock) {
      unmatchedBlocks.delete(existingBlock);
      return existingBlock;
    }
    serverHtmlByBlock.set(newBlock, html);
    return newBlock;
  });
  for (const block of unmatchedBlocks) {
    removePlots(block);
    block.remove();
  }
  for (const [index, block] of blocks.entries()) {
    const currentBlock = mainElement.children[index] ?? null;
    if (currentBlock !== block) mainElement.insertBefore(block, currentBlock);
  }
}

/** Fetch the page again and apply its changes. With `force`, do so even if the run has not changed. */
async function refreshPage({ force }) {
  const url = new URL(location);
  if (!force) url.searchParams.set("since", document.body.dataset.version);
  const response = await fetch(url);
  if (response.status === 204) return;
  if (!response.headers.get("content-type").startsWith("text/html")) {
    throw new Error(`The server responded with status ${response.status} and no page.`);
  }
  const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  const header = document.querySelector("header");
  const newHeader = newDocument.querySelector("header");
  preserveControlState(() => {
    if (!header.isEqualNode(newHeader)) header.replaceWith(newHeader);
    reconcileBlocks([...newDocument.querySelector("main").children]);
  });
  await updateTrialTable();
  const newVersion = newDocument.body.dataset.version;
  if (newVersion !== document.body.dataset.version) invalidatePlots();
  document.body.dataset.version = newVersion;
  observePlots();
}

function setOffline(isOffline) {
  document.querySelector("#offline").hidden = !isOffline;
}

/** Run `update` after all earlier updates. If it fails, display the offline notice. */
function enqueueUpdate(update) {
  updateQueue = updateQueue.then(update).then(
    () => setOffline(false),
    () => setOffline(true),
  );
  return updateQueue;
}

async function pollServer() {
  if (!document.hidden) await enqueueUpdate(() => refreshPage({ force: false }).then(updateProgress));
  setTimeout(pollServer, POLL_INTERVAL_MILLISECONDS);
}

document.addEventListener("change", ({ target }) => {
  const { parameter } = target.dataset;
  if (!parameter) return;
  // The menu's selection no longer matches its server HTML, so its block must not be reused.
  serverHtmlByBlock.delete(target.closest("main > *"));
  setQueryParameter(parameter, target.value);
  enqueueUpdate(() => refreshPage({ force: true }));
});

setQueryParameter("token", null);
// The table is rendered first, because its height determines which figures are in the viewport.
enqueueUpdate(() => Promise.all([updateTrialTable(), updateProgress()])).then(observePlots);
// An error page has no version and is not polled.
if (document.body.dataset.version) setTimeout(pollServer, POLL_INTERVAL_MILLISECONDS);
