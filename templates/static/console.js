// Every page works without this file. It keeps a live page current or says that it is not,
// drops the second half of a double click, and finds a step on another page of its trail.

const toast = (id) => document.getElementById(id);

function isEdited(field) {
  if (field instanceof HTMLSelectElement) return !field.selectedOptions[0]?.defaultSelected;
  return field.value !== field.defaultValue;
}

function inUse(part) {
  const selection = getSelection();
  return (
    part.querySelector("[data-keep], details[open], :focus-visible, a:hover, button:hover") !== null ||
    [...part.querySelectorAll("input, select")].some(isEdited) ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

// What a part says, without what differs from one moment to the next.
function meaning(part) {
  const copy = part.cloneNode(true);
  for (const each of copy.querySelectorAll("time, [role=alert], [data-passing]")) each.remove();
  return copy.textContent.replace(/\s+/g, " ");
}

const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, meaning(part)]));

document.addEventListener("htmx:beforeRequest", (event) => {
  if (event.detail.elt.hasAttribute("data-live") && document.hidden) event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const part = detail.target;
  if (!part.hasAttribute("data-live") || !detail.shouldSwap) return;
  const fresh = new DOMParser().parseFromString(detail.serverResponse, "text/html").getElementById(part.id);
  const changed = !fresh || meaning(fresh) !== shown.get(part.id);
  detail.shouldSwap = fresh !== null && !inUse(part);
  toast("stale").hidden = detail.shouldSwap || !changed;
  if (!detail.shouldSwap) return;
  shown.set(part.id, meaning(fresh));
  document.querySelector("main").classList.toggle("settling", changed);
});

toast("stale").querySelector("button").addEventListener("click", () => {
  const address = new URL(document.querySelector("[data-live]").getAttribute("hx-get"), location);
  address.searchParams.delete("seen");
  location.assign(address);
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const isProblem = detail.xhr.getResponseHeader("content-type")?.includes("problem+json");
  const problem = isProblem ? JSON.parse(detail.xhr.responseText) : null;
  const known = { unauthenticated: "signed-out", other_session: "replaced" };
  const trouble = problem ? (known[problem.code] ?? "refused") : detail.successful ? null : "offline";
  toast("refused").querySelector("span").textContent = problem?.detail ?? "";
  for (const id of ["offline", "signed-out", "replaced", "refused"]) toast(id).hidden = id !== trouble;
});

// The service acts on a form only once, but a second request would lose the first one's response.
let lastSent = null;
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  const fields = String(new URLSearchParams(new FormData(form, event.submitter)));
  if (fields === lastSent) return event.preventDefault();
  lastSent = fields;
  setTimeout(() => {
    lastSent = null;
    if ("download" in form.dataset) form.elements.form_id.value += "+"; // to ask for another copy
  }, 2000);
});

addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.querySelectorAll("form:not([method])")) form.reset();
});

const named = /^#step-(\d+)$/.exec(location.hash);
const asked = /^\?step=(\d+)$/.exec(location.search);
if (document.getElementById("trail")) {
  if (named && !asked && !document.querySelector(named[0])) location.replace(`?step=${named[1]}${named[0]}`);
  if (asked && !location.hash) location.replace(`#step-${asked[1]}`);
}
