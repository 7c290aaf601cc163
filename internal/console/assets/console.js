// Live updates and keys. Every page works without this file.
const { root, base = "" } = document.documentElement.dataset;
const refreshEvery = 2000;

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

// On loopback, a server's pages lie under a private path. Unlike a cookie, this storage belongs to one port.
if (root) {
  const wanted = document.querySelector("#sign-in [name=back]")?.getAttribute("value");
  const known = localStorage.getItem("base");
  if (base !== root && wanted) localStorage.removeItem("base");
  else if (base !== root) localStorage.setItem("base", base);
  else if (wanted && known) location.replace(known + wanted);
}

const [liveSwitch] = all("#live");
const [news] = all("#news");
// What the server last sent for each live part.
const shown = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));
let lastTouch = -Infinity;

/**
 * Says whether replacing a part would take the focus, or move what someone reads or is about to press.
 * @param {HTMLElement} part
 */
function inUse(part) {
  const selection = getSelection();
  return (
    part.matches(":focus-within") ||
    (matchMedia("(hover: hover)").matches && part.querySelector("a:hover, button:hover, summary:hover")) ||
    performance.now() - lastTouch < 5000 ||
    part.getBoundingClientRect().top < 0 ||
    part.querySelector("details[open]") ||
    (selection && !selection.isCollapsed && selection.containsNode(part, true))
  );
}

/**
 * Adds new cards at the end. One that has gone keeps its place, and can no longer be pressed.
 * @param {HTMLElement} part
 * @param {HTMLElement} fresh
 */
function append(part, fresh) {
  const before = all(":scope > *", part);
  const now = all(":scope > *", fresh);
  for (const card of before.filter((card) => !now.some(({ id }) => id === card.id))) {
    if (!card.id) card.remove();
    card.classList.add("ended");
    card.querySelector(".badge")?.replaceChildren("ended");
    for (const button of card.querySelectorAll("button")) button.disabled = true;
  }
  for (const card of now.filter((card) => card.id && !before.some(({ id }) => id === card.id))) {
    // The buttons wait a moment, since a press may have been meant for what was there before.
    card.inert = true;
    setTimeout(() => (card.inert = false), 600);
    part.append(card);
  }
}

/**
 * @param {Document} page as the server now has it
 * @param {boolean} asked replaces the parts that are in use too
 */
function update(page, asked) {
  let held = false;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.innerHTML === shown.get(part.id)) continue;
    if (part.dataset.live === "replace" && !asked && inUse(part)) {
      held = true;
      continue;
    }
    shown.set(part.id, fresh.innerHTML);
    if (part.dataset.live === "append") append(part, fresh);
    else part.replaceChildren(...fresh.childNodes);
  }
  document.getElementById("waiting")?.replaceChildren(...(page.getElementById("waiting")?.childNodes ?? []));
  if (!held) news.replaceChildren();
  else if (!news.firstChild) {
    const button = Object.assign(document.createElement("button"), { className: "primary" });
    button.append("Show what is new");
    button.addEventListener("click", () => refresh(true));
    news.append(button);
  }
}

// A time is in the server's zone, which may not be the reader's.
function countDown() {
  for (const deadline of all("[data-deadline]")) {
    const seconds = (Date.parse(deadline.querySelector("time")?.dateTime ?? "") - Date.now()) / 1000;
    const left = seconds < 120 ? `${Math.ceil(seconds)} s` : `${Math.floor(seconds / 60)} min`;
    deadline.dataset.deadline = seconds > 0 && !deadline.closest(".ended") ? `${left} left` : "";
  }
}

/** @param {boolean} asked */
async function refresh(asked) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) }).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => ""));
  if (liveSwitch.ariaPressed === "true") {
    const fault = response?.status === 401 ? "Signed out" : "Offline";
    liveSwitch.textContent = text ? "Live" : fault;
    liveSwitch.classList.toggle("offline", !text);
  }
  if (text) update(new DOMParser().parseFromString(text, "text/html"), asked);
}

async function follow() {
  if (!document.hidden && liveSwitch.ariaPressed === "true") await refresh(false);
  countDown();
  setTimeout(follow, refreshEvery);
}

if (liveSwitch) {
  liveSwitch.hidden = false;
  liveSwitch.addEventListener("click", () => {
    const on = liveSwitch.ariaPressed !== "true";
    liveSwitch.ariaPressed = String(on);
    liveSwitch.textContent = on ? "Live" : "Paused";
  });
  addEventListener("touchstart", () => (lastTouch = performance.now()), { passive: true });
  countDown();
  setTimeout(follow, refreshEvery);
}

// Empty fields stay out of a filter's URL.
for (const form of [...document.forms].filter(({ method }) => method === "get")) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

/** @param {number} by */
function step(by) {
  const rows = all("[data-row]");
  const next = rows.findIndex((row) => row === document.activeElement) + by;
  rows[Math.min(Math.max(next, 0), rows.length - 1)]?.focus();
}

/**
 * No key changes anything.
 * @type {Record<string, () => void>}
 */
const keys = {
  j: () => step(1),
  k: () => step(-1),
  "/": () => all("[name=grep], [name=command]")[0]?.focus(),
  "?": () => document.getElementById("keys")?.togglePopover(),
};
let lastKey = "";
addEventListener("keydown", (event) => {
  const typing = document.activeElement?.matches("input, textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const link = lastKey === "g" && all("nav [data-key]").find((a) => a.dataset.key === event.key);
  lastKey = event.key;
  if (link) link.click();
  else if (Object.hasOwn(keys, event.key)) {
    event.preventDefault();
    keys[event.key]();
  }
});
