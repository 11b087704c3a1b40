// Corrects one parse on the Results page. A correction is a label like any other.

import { enqueueAnswer, saveState, waitUntilSaved } from "./api_client.js";
import { addKeyHandler, createButton, createElement, setChildren } from "./dom.js";
import { NameEditor, NO_PART_MESSAGE } from "./name_editor.js";

/** Mount an editor for the parse `page.name` in `page.root`. */
export function start(page) {
  const editor = new NameEditor(page);
  const status = createElement("span", "wb-status");
  const showStatus = () => (status.textContent = saveState.status.errorMessage ?? "");
  saveState.addEventListener("change", showStatus, { signal: page.signal });

  let hasAnswered = false; // the editor stays on screen until the page has run again

  async function save(spans) {
    if (hasAnswered) return;
    hasAnswered = true;
    enqueueAnswer(page, { type: "label", text: page.name.text, spans });
    await waitUntilSaved();
    if (saveState.status.errorMessage) hasAnswered = false;
    else page.done();
  }

  function saveParts() {
    const spans = editor.annotation.getSpans();
    if (spans.length) save(spans);
    else status.textContent = NO_PART_MESSAGE;
  }

  const actions = {
    enter: saveParts,
    x: () => save([]),
    escape: page.done,
  };
  const buttons = createElement(
    "div",
    "wb-row wb-actions",
    createButton("Save", "Enter", actions.enter, "wb-primary"),
    createButton("Not a name", "X", actions.x),
    createButton("Close", "Esc", actions.escape),
    status,
  );
  setChildren(page.root, createElement("section", "wb-card", editor.view, buttons));
  editor.load(page.name);
  addKeyHandler(page, (event) => {
    const action = actions[event.key.toLowerCase()];
    action?.();
    return Boolean(action) || editor.handleKey(event);
  });
}
