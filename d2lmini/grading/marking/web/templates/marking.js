// The server renders every page. This script swaps pages, handles shortcuts and submits forms.
"use strict";

const findOne = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const { base, classId, xsrf } = document.documentElement.dataset;
const tabId = crypto.getRandomValues(new Uint32Array(2)).join("-");
const NO_RESPONSE_MESSAGE = "The server does not answer: is `d2lmini mark` still running?";
let isBusy = false; // during a request, a key would act on the wrong answer
let statusTimer;

// Requests

async function sendRequest(url, body, keepalive = false) {
  const headers = { "X-Tab": tabId, "X-XSRFToken": xsrf };
  const options = { method: body ? "POST" : "GET", body, headers, keepalive };
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(60_000) }).catch(() => {
    throw new Error(NO_RESPONSE_MESSAGE);
  });
  if (new URL(response.url).pathname.endsWith("/login")) {
    throw new Error("You are signed out. Open the address that `d2lmini mark` printed.");
  }
  if (!response.ok && response.status !== 409) throw new Error(await response.text());
  return response;
}

const parseHtml = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function showAlert(text, kind = "") {
  Object.assign(findOne("#alert"), { textContent: text, hidden: !text }).dataset.kind = kind;
  if (text) findOne("#status").hidden = true;
}

function showStatus(text) {
  Object.assign(findOne("#status"), { textContent: text, hidden: false });
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (findOne("#status").hidden = true), 4000);
}

async function runExclusively(task, prefix = "") {
  if (isBusy) return;
  isBusy = true;
  document.body.ariaBusy = "true";
  try {
    await task();
  } catch (error) {
    showAlert(prefix + error.message);
    // An open dialog covers the alert.
    const form = findOne("dialog[open] form");
    if (form) {
      const line = findOne(".failure", form) ?? form.appendChild(document.createElement("p"));
      Object.assign(line, { className: "failure", textContent: prefix + error.message });
      line.scrollIntoView();
      showAlert("");
    }
  } finally {
    isBusy = false;
    document.body.ariaBusy = null;
  }
}

async function renewLeases(entries = findOne("#page").dataset.leasedIds ?? "") {
  const alertElement = findOne("#alert");
  const mayReplace = () => alertElement.hidden || alertElement.dataset.kind === "state";
  try {
    const { error } = await (await sendRequest(`${base}/lease`, new URLSearchParams({ entries }), true)).json();
    const text = error && `Your marks are saved, but the CSV files and the feedback lag. ${error}`;
    if (mayReplace()) showAlert(text, "state");
  } catch (error) {
    if (mayReplace()) showAlert(error.message, "state");
  }
}

// Pages

async function showPage(response, addToHistory) {
  const newDocument = await parseHtml(response);
  findAll("form[data-draft]").forEach(storeDraft);
  const [old, page, guide] = [findOne("#page"), findOne("#page", newDocument), findOne("#guide")];
  const leasedIds = old.dataset.leasedIds;
  const isSameQuestion = guide && guide.dataset.question === findOne("#guide", page)?.dataset.question;
  if (isSameQuestion) {
    // Keep the collapsed state and the scroll position of the task and the scheme.
    const parts = "#page > :not(main), main > :not(#guide)";
    const replacements = findAll(parts, page);
    findAll(parts, old).forEach((part, index) => part.replaceWith(replacements[index]));
    Object.assign(old.dataset, page.dataset);
  } else old.replaceWith(page);
  document.title = newDocument.title;
  const url = new URL(page.dataset.url ?? response.url, location).href;
  history[addToHistory && url !== location.href ? "pushState" : "replaceState"](null, "", url);
  scrollTo(0, 0);
  showAlert("");
  initializePage(isSameQuestion);
  if (leasedIds && !page.dataset.leasedIds) renewLeases();
}

const navigate = async (url, addToHistory = true) => showPage(await sendRequest(url), addToHistory);

function initializePage(isSameQuestion) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  for (const time of findAll("time[data-time]")) {
    time.textContent = new Date(1000 * time.dataset.time).toLocaleString([], style);
  }
  if (!isSameQuestion && matchMedia("(max-width: 900px)").matches) {
    for (const part of findAll("#guide > details")) part.open = false;
  }
  for (const form of findAll("form[data-draft]")) {
    const isRejected = "rejected" in form.dataset;
    savedValues.set(form, isRejected ? "" : JSON.stringify(readValues(form)));
    if (isRejected) storeDraft(form);
    else restoreDraft(form);
  }
  if (findOne("#mark")) updateMarkForm();
  if (findOne("#drafts")) listDrafts();
  (findOne("#rejection") ?? findOne("#work"))?.focus({ preventScroll: Boolean(findOne("#mark")) });
  findOne("dialog[data-open-on-load]")?.showModal();
}

// Drafts. A form's values stay in localStorage until the server confirms them. They include `snapshot`,
// the state that they were typed against, so the server rejects a draft that has gone stale.
// Each tab writes under its own key, and takes over the latest draft of a form that it opens.

const DRAFT_PREFIX = `d2lmini-unsaved ${classId} `;
const savedValues = new WeakMap(); // by form: its values as the server has them, in JSON
const getDraftKey = (form) => `${DRAFT_PREFIX}${form.dataset.draft} ${tabId}`;
const isCheckbox = (field) => field.type === "checkbox";
const getFieldKey = (field) => (isCheckbox(field) ? field.id : field.name);
const getFields = (form) => [...form.elements].filter((field) => field.name);
const isDirty = (form) => JSON.stringify(readValues(form)) !== savedValues.get(form);
const isMarkDirty = () => findOne("#mark") && isDirty(findOne("#mark"));

// An unchecked checkbox has the value "".
function readValues(form) {
  const getValue = (field) => (isCheckbox(field) && !field.checked ? "" : field.value);
  return Object.fromEntries(getFields(form).map((field) => [getFieldKey(field), getValue(field)]));
}

// The latest first.
function readDrafts() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(DRAFT_PREFIX));
  const drafts = keys.map((key) => ({ ...JSON.parse(localStorage.getItem(key)), key }));
  return drafts.sort((first, second) => second.time - first.time);
}

function storeDraft(form) {
  if (!isDirty(form)) return localStorage.removeItem(getDraftKey(form));
  const { draft: id, label, rejected } = form.dataset;
  const values = readValues(form);
  // A rejection is overridden only from the page that shows it: after a reload it comes again.
  if (rejected) Object.assign(values, { snapshot: rejected, retry: "1" });
  delete values["confirmed-extra"];
  const draft = { id, label, url: form.getAttribute("action"), time: Date.now(), values };
  localStorage.setItem(getDraftKey(form), JSON.stringify(draft));
}

function restoreDraft(form) {
  const drafts = readDrafts().filter((draft) => draft.id === form.dataset.draft);
  const draft = drafts.find((each) => each.key === getDraftKey(form)) ?? drafts[0];
  if (!draft) return;
  const isSameView = draft.url === form.getAttribute("action");
  const values = new Map(Object.entries(draft.values));
  for (const field of getFields(form)) {
    const value = values.get(getFieldKey(field));
    values.delete(getFieldKey(field));
    if (isCheckbox(field) && (value !== undefined || isSameView)) field.checked = Boolean(value);
    if (isCheckbox(field) ? value : value !== undefined) field.value = value;
  }
  // The remaining values have no field on this page. Submit them, so that a rejection shows them.
  const appendField = (properties) => form.append(Object.assign(document.createElement("input"), properties));
  for (const [key, value] of values) {
    if (/^(text-|points$|comment$)/.test(key)) appendField({ type: "hidden", name: key, value });
    else if (key.startsWith("with-") && value && isSameView) {
      appendField({ type: "checkbox", name: "with", id: key, value, checked: true, hidden: true });
    } else if (key.startsWith("item-") && value) {
      showAlert("An item that you chose has left the rubric. Check the points before you save.");
    }
  }
  storeDraft(form);
  if (draft.key !== getDraftKey(form)) localStorage.removeItem(draft.key);
}

function listDrafts() {
  const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
  for (const { key, label, url, values } of readDrafts()) {
    const summary = [values.points && `${values.points} points.`, values.comment].filter(Boolean).join(" ");
    const button = create("button", { type: "button", textContent: "Discard" });
    Object.assign(button.dataset, { action: "discard", draftKey: key });
    const row = create("div", { className: "row line" });
    row.append(create("a", { href: url, textContent: label }));
    row.append(create("span", { className: "grow lines quiet", textContent: summary }), button);
    findOne("#drafts").append(row);
    findOne("#drafts").hidden = false;
  }
}

// The mark

function updateMarkForm() {
  const { start, maximum, autoScore } = findOne("#mark").dataset;
  const selectedItems = findAll(".item").filter((item) => findOne("input", item).value);
  const sum = selectedItems.reduce((sum, item) => sum + item.dataset.points * findOne("input", item).value, +start);
  const total = selectedItems.length ? Math.min(Math.max(sum, 0), +maximum) : autoScore;
  findOne("#points").placeholder = total === "" ? "" : +(+total).toFixed(2);
  for (const button of findAll(".item button")) {
    button.ariaPressed = button.dataset.fraction === findOne("input", button.parentNode).value;
  }
  const count = 1 + findAll("[name=with]:checked").length;
  findOne("#save span").textContent = count > 1 ? `Save for ${count}, and next` : "Save, and next";
  findOne("#unsaved").hidden = !isMarkDirty();
  storeDraft(findOne("#mark"));
  const typed = findOne("#comment").value.split("\n\n").at(-1).trim().toLowerCase();
  const used = findAll("#used button");
  const matches = used.filter((button) => button.textContent.toLowerCase().includes(typed));
  const isExactMatch = matches.some((button) => button.textContent.toLowerCase() === typed);
  for (const button of used) button.hidden = matches.length > 0 && !isExactMatch && !matches.includes(button);
}

async function submitForm(form) {
  const isMark = form.id === "mark";
  if (isMark && !isMarkDirty() && !findOne("#points").value && !findOne("#points").placeholder) {
    throw new Error("Give items or points first, or press S to skip this answer.");
  }
  const body = new URLSearchParams(new FormData(form));
  if (isMark) {
    findOne("#retry").value = "1"; // from now on, the server may hold a save that this page never saw
    updateMarkForm();
  }
  const sentValues = JSON.stringify(readValues(form));
  const response = await sendRequest(form.getAttribute("action"), body);
  if (response.status === 409) return showPage(response, false);
  const { message, nextUrl } = await response.json();
  if (form.dataset.draft) {
    savedValues.set(form, sentValues);
    storeDraft(form);
    if (isMark) updateMarkForm();
  }
  form.closest("dialog")?.close();
  showStatus(message);
  await navigate(nextUrl || location.href).catch((error) => showAlert(`${message} ${error.message}`));
}

// Button actions, by `data-action`

const reload = () => runExclusively(() => navigate(location.href, false));

function setCookie(name, value) {
  document.cookie = `d2lmini-${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
  reload();
}

const actions = {
  close: (button) => button.closest("dialog").close(),
  toggleNames: (button) => setCookie("names", button.dataset.hidden === "1" ? "shown" : "hidden"),
  toggleItem(button) {
    const fraction = findOne("input", button.parentNode);
    fraction.value = fraction.value === button.dataset.fraction ? "" : button.dataset.fraction;
    findOne("#points").value = "";
    button.scrollIntoView({ block: "nearest" });
  },
  setPoints(button) {
    findOne("#points").value = button.dataset.points;
    for (const fraction of findAll(".item input")) fraction.value = "";
  },
  reuseComment(button) {
    const box = findOne("#comment");
    const parts = box.value.split("\n\n");
    const last = parts.at(-1).trim().toLowerCase();
    // The chosen comment replaces the search text.
    if (button.textContent.toLowerCase().includes(last)) parts.pop();
    box.value = [...parts, button.textContent].join("\n\n");
    box.focus();
  },
  discard(button) {
    const form = button?.closest("form") ?? findOne("#mark");
    localStorage.removeItem(form ? getDraftKey(form) : button.dataset.draftKey);
    if (form) savedValues.set(form, JSON.stringify(readValues(form)));
    reload();
  },
  openNotebook: (link) =>
    runExclusively(async () => {
      const dialog = findOne("#notebook");
      const notebook = await parseHtml(await sendRequest(link.href));
      findOne("div", dialog).replaceChildren(...findOne("main", notebook).children);
      dialog.showModal();
      dialog.focus();
      findOne(`[data-entry="${link.dataset.entry}"]`, dialog)?.scrollIntoView({ block: "center" });
    }),
};

addEventListener("click", (event) => {
  const target = event.target.closest("a[href], button");
  if (isBusy) return event.preventDefault();
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.dataset.open) return findOne(`#${target.dataset.open}`).showModal();
  if (target.dataset.action) {
    event.preventDefault();
    if (event.detail) findOne("#work")?.focus({ preventScroll: true }); // so that Enter saves
    actions[target.dataset.action](target);
    if (target.closest("#mark, #used")) updateMarkForm();
  } else if (target.pathname?.startsWith(base) && !target.pathname.startsWith(`${base}/file/`)) {
    event.preventDefault();
    if (isMarkDirty() && !("keep" in target.dataset)) {
      findOne("dialog[open]")?.close();
      showAlert("This mark is not saved. Enter saves it, and Esc discards it.");
    } else runExclusively(() => navigate(target.href));
  }
});

addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.dataset.action === "setMarker") setCookie("marker", event.target.marker.value.trim());
  else runExclusively(() => submitForm(event.target), "Not saved. ");
});

// A paste or a drop sends no key, and the response would replace the form that took it.
addEventListener("beforeinput", (event) => isBusy && event.preventDefault());

addEventListener("input", ({ target }) => {
  if (target.form?.id === "mark") updateMarkForm();
  else if (target.form?.dataset.draft) storeDraft(target.form);
  for (const row of target.dataset.filter ? findAll(target.dataset.filter) : []) {
    row.hidden = !row.textContent.toLowerCase().includes(target.value.trim().toLowerCase());
  }
});

// Shortcuts: a key clicks or focuses the element whose `data-key` names it.

addEventListener("keydown", (event) => {
  const { target, key } = event;
  const dialog = findOne("dialog[open]");
  const isTyping = target.matches("input:not([type=checkbox]), textarea, select");
  const preventDefault = () => event.preventDefault();
  if (event.isComposing || event.altKey) return;
  if (event.repeat && key === "Enter" && !target.matches("textarea")) return preventDefault();
  if (event.ctrlKey || event.metaKey) {
    if (key === "Enter" && !isBusy) target.form?.requestSubmit();
    return;
  }
  if (isBusy) return preventDefault();
  if (key === "Escape" && !dialog && findOne("#mark")) {
    if (isTyping || target.closest("#used")) findOne("#work").focus({ preventScroll: true });
    else if (isMarkDirty()) actions.discard();
    return;
  }
  const choices = [findOne("#comment"), ...findAll("#used button:not([hidden])")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step && choices.includes(target)) {
    const linesBelow = isTyping && target.value.includes("\n", target.selectionStart);
    const next = choices[choices.indexOf(target) + step];
    if (next && !linesBelow) {
      preventDefault();
      next.focus();
    }
    return;
  }
  if (isTyping || event.repeat || (key === "Enter" && target.matches("a, button, summary"))) return;
  // Match a digit by `event.code`, since Shift and the keyboard layout change `event.key`.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const letter = key.length === 1 ? key.toLowerCase() : key;
  const names = digit ? [event.shiftKey ? `Shift+${digit}` : digit, letter] : [letter];
  const candidates = findAll("[data-key]").filter((each) => each.closest("dialog") === dialog);
  const element = names.map((name) => candidates.find((each) => each.dataset.key === name)).find(Boolean);
  if (element?.matches("input, textarea")) {
    preventDefault();
    element.focus();
    // Typing replaces a number, and adds to a comment.
    const end = element.value.length;
    element.setSelectionRange(element.matches("input") ? 0 : end, end);
  } else if (element) {
    preventDefault();
    element.click();
  } else if (letter === "b" && !dialog && !isMarkDirty()) history.back();
});

addEventListener("popstate", reload);
addEventListener("beforeunload", (event) => isMarkDirty() && event.preventDefault());
addEventListener("pagehide", () => {
  renewLeases("");
  findAll("form[data-draft]").forEach(storeDraft); // another tab may have taken one over
});
setInterval(() => renewLeases(), 20_000);
history.replaceState(null, "", findOne("#page").dataset.url ?? location.pathname); // no token
initializePage(false);
renewLeases();
