// DOM builders. Text is only inserted as text nodes, never as HTML.

import "./input_guards.js";

/** Return a new element. Falsy `children` are skipped. */
export function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  setChildren(node, ...children);
  return node;
}

/** Replace the children of `node`. Falsy `children` are skipped. */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.filter(Boolean));
}

/** Return a span for user-supplied text, with automatic text direction. */
export function createUserText(className, text) {
  return Object.assign(createElement("span", className, text), { dir: "auto" });
}

/** Return a heading followed by `rows`, or an empty array if there are no rows. */
export function createSection(title, rows) {
  return rows.length ? [createElement("p", "wb-eyebrow", title), ...rows] : [];
}

/** Return a legend of keyboard shortcuts, given as [key, description] pairs. */
export function createKeyHelp(keys) {
  return createElement(
    "div",
    "wb-keys",
    ...keys.map(([key, effect]) => createElement("span", "", createElement("kbd", "", key), effect)),
  );
}

/** Return a button that calls `action`. A non-empty `key` is displayed as its shortcut. */
export function createButton(label, key, action, className = "") {
  const node = createElement("button", `wb-button ${className}`, label, key && createElement("kbd", "", key));
  node.onmousedown = (event) => event.preventDefault(); // else Enter would press it again
  node.onclick = action;
  return node;
}

/** Give `node` the hue of the part called `name`, and return `node`. */
export function applyPartColor(node, parts, name) {
  node.style.setProperty("--hue", parts.find((part) => part.name === name).hue);
  return node;
}

/** Return a view of a name with its spans highlighted. Offsets are code points, not UTF-16 units. */
export function createNameView({ text, spans }, parts) {
  const codePoints = [...text];
  const view = createElement("div", "wb-name");
  view.dir = "auto";
  let offset = 0;
  for (const { start, end, label } of spans) {
    const mark = applyPartColor(createElement("span", "wb-part", codePoints.slice(start, end).join("")), parts, label);
    mark.dataset.part = label;
    view.append(codePoints.slice(offset, start).join(""), mark);
    offset = end;
  }
  view.append(codePoints.slice(offset).join(""));
  return view;
}

/** Call `handler` for each keydown that no form control needs. It returns true to consume the event. */
export function addKeyHandler({ root, signal }, handler) {
  root.tabIndex = -1;
  root.style.outline = "none";
  root.focus({ preventScroll: true });
  const listener = (event) => {
    const { target, key } = event;
    if (event.altKey || target.closest("input, textarea, select, [role=listbox]")) return;
    if ((key === "Enter" || key === " ") && target.closest("button, a, summary")) return;
    if ((event.ctrlKey || event.metaKey) && !["a", "z"].includes(key)) return;
    if (event.repeat && !key.startsWith("Arrow")) return; // a held key must not answer unseen
    if (key.length === 1) event.stopPropagation(); // Streamlit has hotkeys of its own
    if (handler(event)) event.preventDefault();
  };
  document.addEventListener("keydown", listener, { capture: true, signal });
}
