// Prevents double clicks and key repeat from submitting twice. The listeners cover the whole document,
// including Streamlit's buttons, since the sidebar loads this module on every page.

const STREAMLIT_BUTTONS = ".stButton button, .stFormSubmitButton button";
// A part's button decides nothing, and is often clicked for several words in a row.
const DECISION_CONTROLS = `${STREAMLIT_BUTTONS}, .wb-button:not(.wb-editor *), .wb-desk .row`;
const SCRIPT_STATE = "data-test-script-state";
const MAX_TYPE_AHEAD_GAP_MS = 1000;

const addCaptureListener = (type, listener) => addEventListener(type, listener, { capture: true });

function suppressEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// The second click of a double click would land on the next item, or on whatever moved under it.
let startedOnControl = false;
for (const type of ["mousedown", "click", "dblclick"]) {
  addCaptureListener(type, (event) => {
    const isOnControl = Boolean(event.target.closest?.(DECISION_CONTROLS));
    if (event.detail === 1 && type === "mousedown") startedOnControl = isOnControl;
    if (event.detail > 1 && (isOnControl || startedOnControl)) suppressEvent(event);
  });
}

// Auto-repeat must neither press Enter again nor type into a field that the first press opened.
let firstKeyTarget = null;
addCaptureListener("keydown", (event) => {
  const { target, key, repeat } = event;
  if (!repeat) firstKeyTarget = target;
  else if (key === "Enter" && !target.isContentEditable && !target.matches("textarea")) suppressEvent(event);
  else if (target !== firstKeyTarget && key !== "Tab" && !key.startsWith("Arrow")) suppressEvent(event);
});

// A Streamlit button stays enabled while its action runs, and another click would run that again.
const app = document.querySelector(`[${SCRIPT_STATE}]`);
const isScriptRunning = () => app.getAttribute(SCRIPT_STATE) !== "notRunning";
let pendingClick = null; // the button, and its label, whose click started the current run
new MutationObserver(() => {
  if (!isScriptRunning()) pendingClick = null;
}).observe(app, { attributeFilter: [SCRIPT_STATE] });
addCaptureListener("input", () => (pendingClick = null));
addCaptureListener("click", (event) => {
  const button = event.target.closest?.(STREAMLIT_BUTTONS);
  const isRepeat = pendingClick && pendingClick.button === button && pendingClick.label === button.textContent;
  if (isRepeat && isScriptRunning()) suppressEvent(event);
  else pendingClick = button && { button, label: button.textContent };
});

/**
 * Buffers the keys of a run of answers that outpaces the server. A key that is pressed after a
 * pause, with no item on screen, can't be meant for any item and is dropped.
 */
export class TypeAheadBuffer {
  keys = [];
  #lastKeyTime = -Infinity;

  /** Call it for each key that acts on the item on screen. */
  extendRun() {
    this.#lastKeyTime = performance.now();
  }

  addKey(key) {
    if (performance.now() - this.#lastKeyTime > MAX_TYPE_AHEAD_GAP_MS) return;
    this.keys.push(key);
    this.extendRun();
  }
}
