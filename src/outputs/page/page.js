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
 * Replaces an element's content with the fresh page's, keeping what is open, scrolled and focused.
 * @param {string} id
 * @param {Document} fresh
 * @returns {boolean} If false, it was left as it is.
 */
function replace(id, fresh) {
  const [shown, next] = [document.getElementById(id), fresh.getElementById(id)];
  if (!shown || !next) throw new Error("the reply is not replwatch's page");
  const selection = document.getSelection();
  // Text that is being selected stays put. The verdict is never held back.
  if (id !== "verdict" && selection?.toString() && shown.contains(selection.anchorNode)) return false;

  const controls = () => [...shown.querySelectorAll("a, button, input, summary")];
  const scrollers = () => [...shown.querySelectorAll(".scroll, pre")];
  const focused = controls().findIndex((control) => control === document.activeElement);
  const offsets = scrollers().map((box) => ({ left: box.scrollLeft, top: box.scrollTop }));
  const page = { left: window.scrollX, top: window.scrollY };
  for (const details of shown.querySelectorAll("details")) {
    fresh.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  shown.replaceChildren(...next.childNodes);
  scrollers().forEach((box, index) => box.scrollTo(offsets[index]));
  const control = controls()[focused];
  if (control instanceof HTMLElement) control.focus({ preventScroll: true });
  window.scrollTo(page);
  return true;
}

/** @param {string} problem Why what is shown is out of date; empty if it is not. */
function showOffline(problem) {
  const notice = document.getElementById("offline");
  if (!notice) return;
  notice.hidden = !problem;
  notice.textContent =
    problem && `? replwatch is not answering (${problem}). This page is as of ${answeredAt.toLocaleString()}.`;
  document.body.classList.toggle("stale", !notice.hidden);
  if (problem) document.title = "? Not answering · replwatch";
}

async function refresh() {
  if (isRefreshing) return;
  isRefreshing = true;
  clearTimeout(timer);
  try {
    // A URL that was opened with a password in it may not be fetched as it is.
    const url = location.origin + location.pathname + location.search;
    const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    // A table that is gone has a page too.
    if (!reply.ok && reply.status !== 404) throw new Error(`HTTP ${reply.status}`);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const top = plan?.getBoundingClientRect().top ?? Infinity;
    replace("verdict", fresh);
    replace("content", fresh);
    if (plan && !kept && replace("plan", fresh)) planShownAt = Date.now();
    document.title = fresh.title;
    answeredAt = new Date();
    showOffline("");
    // What is above the plan grows and shrinks as a recovery goes on. That must not move the step at hand.
    if (plan && top < innerHeight / 2) scrollBy(0, plan.getBoundingClientRect().top - top);
  } catch (error) {
    showOffline(error instanceof Error ? error.message : "no reply");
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
}
