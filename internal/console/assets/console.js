// Live updates and keys. Every page works without this file.
const { root, base } = document.documentElement.dataset;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// On loopback, a server's pages lie under a private path. Unlike a cookie, this storage belongs to one port.
if (root) {
  const signingIn = document.getElementById("sign-in");
  const known = localStorage.getItem("base");
  if (base !== root && signingIn) localStorage.removeItem("base");
  else if (base !== root) localStorage.setItem("base", base);
  else if (signingIn && known) location.replace(known + signingIn.elements.back.value);
}

const liveSwitch = document.getElementById("live");
const news = document.getElementById("news");
const signature = (part) => part.innerHTML;
const shown = new Map(all("[data-live]").map((part) => [part.id, signature(part)]));
let lastPress = -Infinity;

// inUse says whether replacing a part would take the focus, or move what someone reads or is about to press.
function inUse(part) {
  const selection = getSelection();
  return (
    part.matches(":focus-within") ||
    (matchMedia("(hover: hover)").matches && part.matches(":hover")) ||
    performance.now() - lastPress < 5000 ||
    part.getBoundingClientRect().top < 0 ||
    part.querySelector("details[open]") ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

// append adds new cards at the end. One that has gone keeps its place, and can no longer be pressed.
function append(part, fresh) {
  const has = (list, card) => [...list.children].some((other) => other.id === card.id);
  for (const card of [...part.children]) {
    if (has(fresh, card)) continue;
    if (!card.id) card.remove();
    else card.querySelector(".badge").textContent = "ended";
    card.classList.add("ended");
    for (const button of all("button", card)) button.disabled = true;
  }
  for (const card of [...fresh.children].filter((card) => card.id && !has(part, card))) {
    // The buttons wait a moment, since a press may have been meant for what was there before.
    card.inert = true;
    setTimeout(() => (card.inert = false), 600);
    part.append(card);
  }
}

function update(page, asked) {
  let held = false;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || signature(fresh) === shown.get(part.id)) continue;
    if (part.dataset.live === "replace" && !asked && inUse(part)) {
      held = true;
      continue;
    }
    shown.set(part.id, signature(fresh));
    if (part.dataset.live === "append") append(part, fresh);
    else part.replaceChildren(...fresh.childNodes);
  }
  const waiting = page.getElementById("waiting");
  if (waiting) document.getElementById("waiting").textContent = waiting.textContent;
  if (!held) news.replaceChildren();
  else if (!news.firstChild) {
    const button = Object.assign(document.createElement("button"), { className: "primary" });
    button.append("Show what is new");
    button.addEventListener("click", () => refresh(true));
    news.append(button);
  }
}

async function refresh(asked) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) }).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => ""));
  liveSwitch.textContent = text ? "Live" : response?.status === 401 ? "Signed out" : "Offline";
  liveSwitch.classList.toggle("offline", !text);
  if (text) update(new DOMParser().parseFromString(text, "text/html"), asked);
}

async function follow() {
  if (!document.hidden && liveSwitch.ariaPressed === "true") await refresh(false);
  setTimeout(follow, 2000);
}

if (liveSwitch) {
  liveSwitch.hidden = false;
  liveSwitch.addEventListener("click", () => {
    const on = liveSwitch.ariaPressed !== "true";
    liveSwitch.ariaPressed = on;
    liveSwitch.textContent = on ? "Live" : "Paused";
  });
  addEventListener("touchstart", () => (lastPress = performance.now()), { passive: true });
  setTimeout(follow, 2000);
}

// Empty fields stay out of a filter's URL.
for (const form of all("form[method=get]")) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

function step(by) {
  const rows = all("[data-row]");
  const next = rows.indexOf(document.activeElement) + by;
  rows[Math.min(Math.max(next, 0), rows.length - 1)]?.focus();
}

// No key changes anything.
const keys = {
  j: () => step(1),
  k: () => step(-1),
  "/": () => document.querySelector("[name=grep], [name=command]")?.focus(),
  "?": () => document.getElementById("keys")?.togglePopover(),
};
let lastKey;
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest?.("input, textarea, select")) return;
  const link = lastKey === "g" && all("nav [data-key]").find((a) => a.dataset.key === event.key);
  lastKey = event.key;
  if (link) link.click();
  else if (Object.hasOwn(keys, event.key)) {
    event.preventDefault();
    keys[event.key]();
  }
});
