// @ts-check
// Refreshes the page in place, and copies commands. Everything is rendered by the server.

const REFRESH_MS = 5000;
const TIMEOUT_MS = 12000;

let answeredAt = new Date();

/**
 * Replaces an element's content with the fresh page's, keeping what is open, scrolled and focused.
 * @param {string} id
 * @param {Document} fresh
 */
function replace(id, fresh) {
  const [shown, next] = [document.getElementById(id), fresh.getElementById(id)];
  if (!shown || !next) throw new Error("the reply is not replwatch's page");
  const selection = document.getSelection();
  // Text that is being selected stays put. The verdict is never held back.
  if (id === "content" && selection?.toString() && shown.contains(selection.anchorNode)) return;

  const controls = () => [...shown.querySelectorAll("a, button, summary")];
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
  try {
    // A URL that was opened with a password in it may not be fetched as it is.
    const url = location.origin + location.pathname + location.search;
    const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    // A table that is gone has a page too.
    if (!reply.ok && reply.status !== 404) throw new Error(`HTTP ${reply.status}`);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    replace("verdict", fresh);
    replace("content", fresh);
    document.title = fresh.title;
    answeredAt = new Date();
    showOffline("");
  } catch (error) {
    showOffline(error instanceof Error ? error.message : "no reply");
  }
  setTimeout(refresh, REFRESH_MS);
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
  target.textContent = (await copy(source)) ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

if (document.getElementById("verdict")) setTimeout(refresh, REFRESH_MS);
