// @ts-check
// Refreshes the page in place, copies commands, and keeps a plan that has been started. The server renders it all.

const REFRESH_MS = 5000;
const TIMEOUT_MS = 12000;

let answeredAt = new Date();

/**
 * A plan that has been started. A newer one would have other names, and know nothing of this one's copies.
 * @typedef {{html: string, madeAt: number, done: string[]}} Kept
 */

/** @type {Kept | null} */
let kept = null;
let isStored = true;
let planShownAt = Date.now();
let isRefreshing = false;
let timer = 0;

const plan = document.getElementById("plan");
// A proxy may serve several daemons under one origin.
const storageKey = `replwatch plan ${location.pathname} ${plan?.dataset.subject}`;

/**
 * What makes a node the same one in a fresh page. Nodes that have the same key are paired in order.
 * @param {Node} node
 */
function key(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const own = node.id || node.getAttribute("data-key") || node.getAttribute("href") || node.classList[0];
  return `${node.nodeName} ${own ?? ""}`;
}

/**
 * Makes `shown` like `next` with the fewest changes. What stays the same keeps its focus, selection and scrolling, so
 * nothing need ever be held back.
 * @param {Node} shown
 * @param {Node} next
 */
function update(shown, next) {
  if (shown.isEqualNode(next)) return;
  if (!(shown instanceof Element && next instanceof Element)) {
    shown.nodeValue = next.nodeValue;
    return;
  }
  // These are the reader's: what is unfolded, and a button that says "Copied".
  if (shown.matches(".copy")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  arrange(shown, pair(shown, next));
}

/**
 * Updates the children that both have, and removes those that only `shown` has.
 * @param {Element} shown
 * @param {Element} next
 * @returns {ChildNode[]} The children that `shown` is to have.
 */
function pair(shown, next) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const child of shown.childNodes) {
    const alike = unpaired.get(key(child)) ?? [];
    alike.push(child);
    unpaired.set(key(child), alike);
  }
  const children = [...next.childNodes].map((child) => {
    const old = unpaired.get(key(child))?.shift();
    if (old) update(old, child);
    return old ?? child;
  });
  for (const gone of [...unpaired.values()].flat()) gone.remove();
  return children;
}

/**
 * A node that is moved loses its focus and selection, so the others are put around the one that is in use.
 * @param {Element} parent
 * @param {ChildNode[]} children
 */
function arrange(parent, children) {
  const selection = document.getSelection();
  const inUse = selection?.type === "Range" ? selection.anchorNode : document.activeElement;
  let place = parent.firstChild;
  for (const child of children) {
    if (child === place || child.contains(inUse)) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

/**
 * @param {string} id
 * @param {Document} fresh
 */
function updatePart(id, fresh) {
  const [shown, next] = [document.getElementById(id), fresh.getElementById(id)];
  if (!shown || !next) throw new Error("the reply is not replwatch's page");
  const focused = document.activeElement;
  update(shown, next);
  // A row that changes lists is made anew.
  if (focused instanceof HTMLAnchorElement && focused !== document.activeElement) {
    const links = [focused, ...shown.querySelectorAll("a")];
    links.find((link) => link.isConnected && link.isEqualNode(focused))?.focus({ preventScroll: true });
  }
}

/** @param {string} problem Why what is shown is out of date; empty if it is not. */
function showOffline(problem) {
  const notice = document.getElementById("offline");
  if (!notice) return;
  notice.hidden = !problem;
  notice.textContent = problem && `? ${problem}. This page is as of ${answeredAt.toLocaleString()}.`;
  document.body.classList.toggle("stale", !notice.hidden);
  if (problem) document.title = "? Out of date · replwatch";
}

async function refresh() {
  // Timers stand still while a phone or a laptop sleeps.
  const hasSlept = Date.now() - answeredAt.getTime() > REFRESH_MS + TIMEOUT_MS;
  if (hasSlept && !document.body.classList.contains("stale")) showOffline("Waiting for replwatch");
  if (isRefreshing) return;
  isRefreshing = true;
  clearTimeout(timer);
  try {
    // A URL that was opened with a password in it may not be fetched as it is.
    const url = location.origin + location.pathname + location.search;
    const headers = { "X-Replwatch-Refresh": "1" };
    const reply = await fetch(url, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    // A table that is gone has a page too, and so has a wrong address.
    if (!reply.ok && ![400, 404].includes(reply.status)) throw new Error(`HTTP ${reply.status}`);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const top = plan?.getBoundingClientRect().top ?? Infinity;
    updatePart("verdict", fresh);
    updatePart("content", fresh);
    if (plan && !kept) {
      updatePart("plan", fresh);
      planShownAt = Date.now();
    }
    document.title = fresh.title;
    answeredAt = new Date();
    showOffline("");
    // What is above the plan grows and shrinks as a recovery goes on. That must not move the step at hand.
    if (plan && top < innerHeight / 2) scrollBy(0, plan.getBoundingClientRect().top - top);
  } catch (error) {
    showOffline(`replwatch is not answering (${error instanceof Error ? error.message : "no reply"})`);
  }
  describeKept();
  isRefreshing = false;
  timer = setTimeout(refresh, REFRESH_MS);
}

function boxes() {
  return [...(plan?.querySelectorAll("input") ?? [])];
}

/** @param {number} millis */
function span(millis) {
  const minutes = Math.floor(millis / 60000);
  if (minutes < 1) return "under a minute";
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} hours` : `${Math.floor(minutes / (24 * 60))} days`;
}

function describeKept() {
  const [notice, state] = [document.getElementById("kept"), document.getElementById("kept-state")];
  if (!notice || !state) return;
  notice.hidden = !kept;
  plan?.classList.toggle("kept", Boolean(kept));
  if (!kept) return;
  state.textContent =
    `It was made ${span(Date.now() - kept.madeAt)} ago (${new Date(kept.madeAt).toLocaleString()}), and does not ` +
    `follow the table as the rest of the page does. Done: ${kept.done.length} of ${boxes().length} steps.` +
    (isStored ? "" : " This browser refuses to store it, so do not reload the page.");
}

/** Keeps the plan that is shown, with its ticks. */
function keep() {
  if (!plan) return;
  const age = Number(plan.querySelector("[data-age-millis]")?.getAttribute("data-age-millis"));
  const done = boxes().flatMap((box) => (box.checked ? [box.name] : []));
  kept = { html: plan.innerHTML, madeAt: planShownAt - age, ...kept, done };
  try {
    localStorage.setItem(storageKey, JSON.stringify(kept));
    isStored = true;
  } catch {
    isStored = false;
  }
  describeKept();
}

/** @returns {Kept | null} */
function stored() {
  try {
    const found = JSON.parse(localStorage.getItem(storageKey) ?? "null");
    return typeof found?.html === "string" && Array.isArray(found.done) ? found : null;
  } catch {
    return null;
  }
}

/** Shows the plan that was kept before a reload, or in another tab. */
function restore() {
  const found = stored();
  // Only its own reader takes a plan away from a tab.
  if (!plan || !found || (kept && kept.html !== found.html)) return;
  if (!kept) plan.replaceChildren(...new DOMParser().parseFromString(found.html, "text/html").body.childNodes);
  kept = found;
  for (const box of boxes()) box.checked = found.done.includes(box.name);
  describeKept();
}

function renew() {
  if (stored()?.html === kept?.html) localStorage.removeItem(storageKey);
  kept = null;
  plan?.replaceChildren();
  document.getElementById("renewal")?.removeAttribute("open");
  describeKept();
  void refresh();
}

/** @param {EventTarget | null} target */
function keepIfInSteps(target) {
  const element = target instanceof Text ? target.parentElement : target;
  if (element instanceof Element && element.closest(".task")) keep();
}

/**
 * @param {Element} source
 * @returns {Promise<boolean>} If false, the text is left selected.
 */
async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    return true;
  } catch {
    // Plain HTTP has no clipboard API.
    document.getSelection()?.selectAllChildren(source);
    const copied = document.execCommand("copy");
    if (copied) document.getSelection()?.removeAllRanges();
    return copied;
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement) || !target.matches(".copy")) return;
  const source = target.parentElement?.querySelector("code");
  if (!source) return;
  keepIfInSteps(target);
  target.textContent = (await copy(source)) ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

plan?.addEventListener("change", ({ target }) => keepIfInSteps(target));
plan?.addEventListener("copy", ({ target }) => keepIfInSteps(target));
document.getElementById("renew")?.addEventListener("click", renew);
window.addEventListener("storage", restore);
restore();

if (document.getElementById("verdict")) {
  timer = setTimeout(refresh, REFRESH_MS);
  // Whoever comes back from a terminal wants to see what the step did.
  window.addEventListener("focus", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  document.getElementById("scriptless")?.remove();
}
