// Keys, live updates and the preview of a rule. Everything else works without this file.
"use strict";

const POLL_MILLISECONDS = 3000;
const PREVIEW_MILLISECONDS = 300;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const box = (row) => one("input[name=id]", row);
const cursor = () => one(".row.cursor");
const selected = () => all(".row").filter((row) => box(row).checked);
const rowOf = (number) => all(".row").find((row) => row.dataset.number === number);
let isLeaving = false;

function moveTo(row, takesFocus = true) {
  if (!row) return;
  cursor()?.classList.remove("cursor");
  row.classList.add("cursor");
  if (takesFocus) {
    one(".open", row).focus({ preventScroll: true });
    row.scrollIntoView({ block: "nearest" });
  }
}

// The rows to put the cursor on when the list has changed: its own, or else the nearest that is left.
function places() {
  const numbers = all(".row").map((row) => row.dataset.number);
  const index = Math.max(0, numbers.indexOf(cursor()?.dataset.number));
  return [...numbers.slice(index), ...numbers.slice(0, index).reverse()];
}

function showSelection() {
  const count = selected().length;
  one("#selected").textContent = count ? `${count} selected` : "Select all";
  one("#all").checked = count > 0 && count === all(".row").length;
  one("#all").indeterminate = count > 0 && !one("#all").checked;
}

function selectAll(isChecked) {
  for (const row of all(".row")) box(row).checked = isChecked;
  showSelection();
}

const LIST_KEYS = {
  j: () => moveTo(cursor().nextElementSibling ?? cursor()),
  k: () => moveTo(cursor().previousElementSibling ?? cursor()),
  x: () => box(cursor()).click(),
  e: () => location.assign(cursor().dataset.expected),
  Enter: () => one(".open", cursor()).click(),
  Escape: () => selectAll(false),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("input:not([type=checkbox]), select, textarea")) {
    if (key === "Escape" || (key === "Enter" && target.matches("input.note"))) target.blur();
    return;
  }
  if (key === "Enter" && target.matches("a, button, summary")) return;
  if (key !== "?" && one("#keys").checkVisibility?.()) return;
  // A key that is held down must not judge one incident after another.
  if (isLeaving || (event.repeat && key !== "j" && key !== "k")) return;
  const control = all("[data-key]").find((each) => each.dataset.key === key);
  if (cursor() && LIST_KEYS[key]) LIST_KEYS[key]();
  else if (control?.matches("input")) control.focus();
  else if (control) control.click();
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isLeaving) return event.preventDefault();
  if (event.target.id === "judge" && !selected().length && cursor()) box(cursor()).checked = true;
  isLeaving = true;
  setTimeout(() => (isLeaving = false), POLL_MILLISECONDS); // The analyst may have stopped a slow request.
});

async function fetched(url, options = {}) {
  const response = await fetch(url, { ...options, headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(20000) });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

async function refreshList() {
  const url = new URL(location);
  for (const row of [...selected(), cursor()]) if (row) url.searchParams.append("keep", row.dataset.number);
  const page = parsed(await (await fetched(url)).text());
  if (isLeaving) return;
  const chosen = selected().map((row) => row.dataset.number);
  const known = places();
  const hadFocus = one("#list").contains(document.activeElement);
  for (const id of ["#list", "#counts"]) one(id).replaceWith(one(id, page));
  document.title = page.title;
  for (const row of all(".row")) {
    box(row).checked = chosen.includes(row.dataset.number);
    row.classList.toggle("arrived", !known.includes(row.dataset.number));
  }
  moveTo(known.map(rowOf).find(Boolean) ?? one(".row"), false);
  if (hadFocus && cursor()) one(".open", cursor()).focus({ preventScroll: true });
  showSelection();
}

function showStatus(html) {
  const opened = all("#status details[open]").map((each) => each.id);
  const focused = document.activeElement.closest("#status details")?.id;
  one("#status").replaceChildren(...parsed(html).body.children);
  for (const each of all("#status details")) {
    each.open = opened.includes(each.id);
    if (each.id === focused) one("summary", each).focus({ preventScroll: true });
  }
}

async function poll() {
  try {
    const status = await (await fetched("/status")).json();
    showStatus(status.html);
    for (const [state, count] of Object.entries(status.counts)) one(`#count-${state}`).textContent = count;
    if (one("#list") && one("#list").dataset.revision !== status.revision) await refreshList();
    one("#offline").hidden = true;
  } catch {
    one("#offline").hidden = false;
  }
  one("#status").hidden = !one("#offline").hidden;
  setTimeout(poll, POLL_MILLISECONDS);
}

function prepareList() {
  const memory = `cursor ${location.search}`;
  const remembered = JSON.parse(sessionStorage.getItem(memory) ?? "[]").map(rowOf).find(Boolean);
  // After a verdict or a visit to an incident the work goes on where it was. A fresh look starts at the worst.
  const goesOn = one("#message") || document.referrer.includes("/incidents/");
  moveTo((goesOn && remembered) || one(".row"), Boolean(goesOn));
  addEventListener("pagehide", () => sessionStorage.setItem(memory, JSON.stringify(places())));
  one("#judge").addEventListener("focusin", (event) => moveTo(event.target.closest(".row"), false));
  one("#judge").addEventListener("click", ({ target }) => {
    const row = target.closest(".row");
    moveTo(row, false);
    if (target.id === "all") selectAll(target.checked);
    else if (row && !target.closest("a, button, label") && getSelection().isCollapsed) one(".open", row).click();
    else showSelection();
  });
  showSelection();
}

function preparePreview(form) {
  let timer;
  form.elements.text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) form.elements.add.click();
  });
  form.elements.text.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const body = new URLSearchParams(new FormData(form));
      const page = parsed(await (await fetched(form.action, { method: "POST", body })).text());
      if (body.get("text") === form.elements.text.value) one("#preview").replaceChildren(...one("#preview", page).children);
    }, PREVIEW_MILLISECONDS);
  });
}

document.documentElement.classList.add("has-script");
addEventListener("pageshow", () => (isLeaving = false));
one("#dismiss")?.addEventListener("click", () => one("#message").remove());
if (one("#list")) prepareList();
if (one("#rule")) preparePreview(one("#rule"));
setTimeout(poll, POLL_MILLISECONDS);
