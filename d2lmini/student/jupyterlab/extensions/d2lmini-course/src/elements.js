// DOM helpers for the course page. Names and messages always become text nodes, never markup.

export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const div = (className, ...children) => createElement("div", { className }, ...children);
export const span = (className, ...children) => createElement("span", { className }, ...children);

/**
 * `key` identifies the button across renders, so that its keyboard focus can be restored.
 * `disabled` sets only `aria-disabled`, since a button with the attribute `disabled` loses focus.
 */
export function createButton(key, className, action, children, { disabled, ...properties } = {}) {
  const state = disabled ? { ariaDisabled: "true" } : { onclick: action };
  return createElement("button", { name: key, className, ...state, ...properties }, children);
}

/** Return nodes for `text`, with each span between backticks in a <code> element. */
export function renderInlineCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? createElement("code", {}, part) : part));
}

export function createNote(kind, text, ...actions) {
  const role = kind === "failed" ? "alert" : "status";
  const paragraph = createElement("p", {}, renderInlineCode(text));
  return createElement("div", { className: `d2l-note ${kind}`, role }, paragraph, ...actions);
}
