// A string, because a package on JSR can ship no other kind of asset. Every page is whole without
// the script. It adds counts, live updates, a search's progress and the visitor's time zone.
export const SCRIPT: string = String.raw`"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parse = (text) => new DOMParser().parseFromString(text, "text/html");
const UNREACHABLE = "The page's server cannot be reached.";

/** Shows a failure at the top of an element, or without a text takes it away. */
function complain(element, text) {
  const old = element.querySelector(":scope > [role=alert]");
  if (old?.textContent === text) return;
  old?.remove();
  if (!text) return;
  const alert = Object.assign(document.createElement("p"), { className: "notice error" });
  alert.setAttribute("role", "alert");
  alert.textContent = text;
  element.prepend(alert);
}

/** Puts the element with this id, from a response, in the place of the present one. */
async function swap(id, answer) {
  try {
    const response = await answer;
    if (response.status === 204) return complain(byId(id));
    const page = parse(await response.text());
    const [old, fresh] = [byId(id), page.getElementById(id)];
    if (!fresh) return complain(old, page.querySelector("[role=alert]")?.textContent ?? UNREACHABLE);
    // A click on an element that is replaced meanwhile would be lost.
    while (old.matches(":active")) await sleep(100);
    const controls = (element) => [...element.querySelectorAll("a, button, [tabindex]")];
    const focused = controls(old).indexOf(document.activeElement);
    const { scrollTop } = old;
    old.replaceWith(fresh);
    fresh.scrollTop = scrollTop;
    controls(fresh)[focused]?.focus({ preventScroll: true });
  } catch {
    complain(byId(id), UNREACHABLE);
  }
}

async function count(address) {
  byId("tree").ariaBusy = "true";
  await swap("tree", fetch(address));
  byId("tree").ariaBusy = "false";
}

async function keepLive(toggle) {
  const { live: id, every } = toggle.dataset;
  while (true) {
    await new Promise((resolve) => setTimeout(toggle.onchange = resolve, every));
    if (toggle.checked && !document.hidden) await swap(id, fetch(byId(id).dataset.src));
  }
}

/** Sent from here, a form keeps what was typed even if the server has gone. */
async function save(form) {
  const button = form.querySelector("button");
  button.disabled = true;
  const answer = fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const response = await answer.catch(() => {});
  if (response?.redirected) return location.replace(response.url);
  await swap("editor", answer);
  button.disabled = false;
  const alert = byId("editor").querySelector("[role=alert]");
  alert.tabIndex = -1;
  alert.focus();
}

function stopSearch() {
  stop();
  const { read } = [...all("template[data-read]")].at(-1).dataset;
  byId("progress").textContent = "Stopped: " + read + ". There may be more matches.";
  byId("progress").parentElement.classList.add("stopped");
  byId("stop").remove();
  const tree = byId("tree");
  // Stopping the page has stopped the counting too.
  if (tree?.ariaBusy === "true") setTimeout(count, 100, tree.dataset.src);
}

const localTime = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric",
  hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});
const asLocalInput = (date) =>
  new Date(date - date.getTimezoneOffset() * 60000).toJSON().slice(0, 19);

// A search arrives piece by piece, so elements are set up as they appear.
const SET_UP = {
  "[data-time]:not(:empty)": (element) => {
    const { time, rest = "" } = element.dataset;
    element.textContent = localTime.format(new Date(time)) + rest;
  },
  "[data-live]": keepLive,
  "#tree[aria-busy=true]:has(+ *)": (tree) => count(tree.dataset.src),
  "#tree [aria-current=page]": (link) => {
    const [tree, { top, bottom }] = [byId("tree"), link.getBoundingClientRect()];
    const view = tree.getBoundingClientRect();
    if (bottom > view.bottom) tree.scrollTop += top - view.top - view.height / 4;
  },
  "template[data-read]": ({ dataset }) => {
    if (byId("stop")) byId("progress").textContent = "Searching: " + dataset.read;
  },
  "#at": (input) => {
    input.value = asLocalInput(new Date(input.value + "Z"));
    byId("zone").textContent = localTime.resolvedOptions().timeZone;
  },
};
const ready = new WeakSet();
new MutationObserver(() => {
  for (const [selector, setUp] of Object.entries(SET_UP)) {
    for (const element of all(selector)) {
      if (ready.has(element)) continue;
      ready.add(element);
      setUp(element);
    }
  }
}).observe(document, { childList: true, subtree: true });

addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.closest("#tree, #editor")) return;
  event.preventDefault();
  if (form.closest("#editor")) return save(form);
  ready.add(byId("tree"));
  count("?" + new URLSearchParams(new FormData(form)));
});
addEventListener("formdata", ({ target, formData }) => {
  if (target.contains(byId("at"))) formData.set("at", new Date(byId("at").value).toJSON());
}, true);
addEventListener("change", ({ target }) => {
  if (target.id === "expiry" && ["keep", "never"].includes(target.value)) target.form.amount.value = "";
});
addEventListener("click", ({ target }) => target.id === "stop" && stopSearch());
addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey } = event;
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
  if (key === "Escape" && byId("stop")?.checkVisibility()) stopSearch();
  const search = document.querySelector("[type=search]");
  if (key !== "/" || !search || target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.select();
  search.focus();
});
`;
