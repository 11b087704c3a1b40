// The base of the alias review and the match review: a client-side queue, undo, and a text field.

import { enqueueAnswer, postJson, saveState, waitBeforeRetry, waitUntilSaved } from "./api_client.js";
import { addKeyHandler, createButton, createElement, setChildren } from "./dom.js";
import { formatPercent } from "./formatting.js";
import { TypeAheadBuffer } from "./input_guards.js";
import { keepLeasesAlive } from "./leases.js";
import { WorkQueue } from "./work_queue.js";

/** Return a bar with a percentage for a `score` from 0 to 1. */
export function createScoreMeter(score) {
  const bar = createElement("span", "fill");
  bar.style.width = formatPercent(score);
  return createElement("span", "meter", createElement("span", "track", bar), bar.style.width);
}

/**
 * A keyboard-driven view of a work queue that is fetched from `route`. A subclass implements
 * `renderBody()`, `getKeyBindings()` (a handler for each key), `handleFieldKey(key)` and `hint`.
 */
export class CurationView {
  undoStack = []; // latest last
  typeAhead = new TypeAheadBuffer();
  state = { more: true, figures: [] };
  changeCount = 0;

  constructor(page, route) {
    Object.assign(this, { page, route, queue: new WorkQueue() });
    // The field outlives every redraw, so that a reply from the server never interrupts typing.
    this.field = Object.assign(createElement("input", "field"), { dir: "auto", maxLength: 1000 });
    this.field.onkeydown = (event) => {
      event.stopPropagation();
      if (!event.isComposing && this.handleFieldKey(event.key)) event.preventDefault();
    };
    this.prompt = createElement("span", "prompt");
    this.form = Object.assign(createElement("label", "form", this.prompt, this.field), { hidden: true });
    this.figures = createElement("div", "wb-figures");
    this.errorBanner = Object.assign(createElement("div", "wb-notice wb-error"), { role: "alert" });
    this.body = createElement("div", "body");
    this.footer = createElement("div", "footer");
    const section = createElement("section", "wb-desk", this.form, this.body, this.footer);
    setChildren(page.root, createElement("div", "wb-desk-page", this.figures, this.errorBanner, section));
    addKeyHandler(page, (event) => this.handleKey(event));
    saveState.addEventListener("change", () => this.showStatus(), { signal: page.signal });
    keepLeasesAlive(
      page,
      () => this.notifyChanged(),
      () => this.isStarved,
    );
  }

  /** Whether all remaining items are leased to other tabs. */
  get isStarved() {
    return !this.queue.current && !this.state.more && this.state.shared;
  }

  buildRequest() {
    const { handled, items } = this.queue;
    return { handled: [...handled], held: items.map(({ key }) => key), second: this.page.second };
  }

  get isWaiting() {
    return !this.queue.current && this.state.more;
  }

  /** Fetch the queue, and again for as long as answers come in or the model is learning. */
  async refresh() {
    if (this.isRefreshing) return;
    this.isRefreshing = true;
    let fetchedChangeCount;
    while (!this.page.signal.aborted && (fetchedChangeCount !== this.changeCount || this.state.learning)) {
      if (fetchedChangeCount === this.changeCount) await waitBeforeRetry();
      await waitUntilSaved();
      fetchedChangeCount = this.changeCount;
      try {
        this.applyResponse(await postJson(this.route, this.page, this.buildRequest()));
      } catch (error) {
        [this.fetchError, fetchedChangeCount] = [error.message, null];
        this.showStatus();
        await waitBeforeRetry();
      }
    }
    this.isRefreshing = false;
  }

  applyResponse(state) {
    [this.state, this.fetchError] = [state, null];
    this.queue.refill(state.items);
    while (this.typeAhead.keys.length && !this.isWaiting) this.runKeyAction(this.typeAhead.keys.shift());
    this.render();
  }

  handleKey({ key, ctrlKey, metaKey }) {
    if (document.querySelector("[role=dialog]")) return false;
    const keyName = key.length === 1 ? key.toLowerCase() : key;
    if (ctrlKey || metaKey) {
      if (keyName === "z") this.runKeyAction("u");
      return keyName === "z";
    }
    if (!(keyName in this.getKeyBindings())) return false;
    if (this.isWaiting && keyName !== "u") this.typeAhead.addKey(keyName);
    else {
      this.typeAhead.extendRun();
      this.runKeyAction(keyName);
    }
    return true;
  }

  runKeyAction(key) {
    if (this.queue.current || key in this.getIdleKeyBindings()) this.getKeyBindings()[key]();
    this.render();
  }

  /** Return the key bindings that apply while the queue is empty. */
  getIdleKeyBindings() {
    return { u: () => this.undo() };
  }

  openField(prompt, value) {
    this.prompt.textContent = prompt;
    this.field.value = value;
    this.form.hidden = false;
    this.field.focus();
  }

  closeField() {
    this.form.hidden = true;
    this.page.root.focus({ preventScroll: true });
    this.render();
  }

  /**
   * Enqueue `answer` and push an undo step. `items` left the queue with it, and `summary` is shown in
   * the footer. A null `answer`, as for a skip, is not logged.
   */
  recordAnswer(answer, items, summary) {
    this.undoStack.push({ key: answer && enqueueAnswer(this.page, answer), answer, items, summary });
    this.notifyChanged();
  }

  undo() {
    if (this.typeAhead.keys.pop()) return; // the latest answer has not been applied yet
    this.closeField(); // its text belongs to the item that leaves the screen
    const step = this.undoStack.pop();
    if (step?.key) enqueueAnswer(this.page, { type: "undo", undoes: step.key });
    step?.items.forEach((item) => this.queue.restore(item));
    this.notifyChanged();
  }

  notifyChanged() {
    this.changeCount += 1;
    this.refresh();
  }

  createKeyButton(label, key, className) {
    const handleClick = (event) => {
      event.stopPropagation();
      this.runKeyAction(key);
    };
    return createButton(label, key.length === 1 ? key.toUpperCase() : key, handleClick, className);
  }

  render() {
    const createTile = ([value, caption]) =>
      createElement("div", "wb-card", createElement("strong", "", value), caption);
    setChildren(this.figures, ...this.state.figures.map(createTile));
    // A reply that changes nothing must not replace a button between press and release.
    for (const [node, children] of [
      [this.body, this.renderBody()],
      [this.footer, this.renderFooter()],
    ]) {
      const rendered = createElement("div", node.className, ...children);
      if (!rendered.isEqualNode(node)) setChildren(node, ...children);
    }
    this.showStatus();
  }

  renderFooter() {
    const lastStep = this.undoStack.at(-1);
    if (!lastStep) return [createElement("span", "said why", this.hint)];
    return [
      createElement("span", "said", ...lastStep.summary),
      ...this.renderExtraButtons(lastStep),
      this.createKeyButton("Undo", "u"),
    ];
  }

  showStatus() {
    const { isSaved, errorMessage } = saveState.status;
    this.errorBanner.textContent = errorMessage ?? this.fetchError ?? "";
    this.errorBanner.hidden = !this.errorBanner.textContent;
    this.footer.parentNode.dataset.status = !isSaved ? "Saving…" : this.undoStack.length ? "Saved" : "";
  }

  renderExtraButtons() {
    return [];
  }

  renderEmptyState(title, advice) {
    if (this.isWaiting) return createElement("div", "ending", "Fetching…");
    if (this.isStarved) [title, advice] = ["Colleagues have the last ones", "Any that they leave will appear here."];
    else if (this.page.second)
      [title, advice] = ["Nothing awaits your opinion", "The History page shows how often you agreed."];
    return createElement("div", "ending", createElement("strong", "", title), advice);
  }
}
