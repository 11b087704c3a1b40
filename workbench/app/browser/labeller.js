// The Label page. Names are queued on the client, so showing the next one needs no request.

import { enqueueAnswer, postJson, saveState, waitBeforeRetry, waitUntilSaved } from "./api_client.js";
import { addKeyHandler, createButton, createElement, createKeyHelp, setChildren } from "./dom.js";
import { TypeAheadBuffer } from "./input_guards.js";
import { keepLeasesAlive } from "./leases.js";
import { NameEditor, NO_PART_MESSAGE } from "./name_editor.js";
import { Sidebar } from "./sidebar.js";

const KEY_HELP = [
  ["← →", "choose a word"],
  ["Shift", "or drag: several"],
  ["1–9", "or ↑ ↓: its part"],
  ["/", "split a word"],
  ["M", "or click a mark: include it"],
  ["B", "begin a new part"],
];

const ANSWER_KEYS = ["enter", "s", "x"];

const EMPTY_STATES = {
  done: ["Nothing left to label", "Every name has been labelled, confirmed or skipped."],
  second: ["No label awaits your opinion", "The History page shows how often you agreed."],
  shared: ["Colleagues have the last names", "Any that they leave will appear here."],
};

/** Mount the labelling view in `page.root`. */
export function start(page) {
  new Labeller(page);
}

class Labeller {
  queue = [];
  undoStack = []; // latest last
  typeAhead = new TypeAheadBuffer();
  refreshRequestCount = 0;

  constructor(page) {
    this.page = page;
    this.editor = new NameEditor(page);
    this.sidebar = new Sidebar(page, (answer, restore) => this.recordAnswer(answer, restore));
    this.card = createElement("section", "wb-card wb-question");
    this.status = createElement("span", "wb-status");
    this.errorBanner = createElement("div", "wb-notice wb-error");
    this.errorBanner.role = "alert";
    const main = createElement(
      "div",
      "wb-main",
      this.errorBanner,
      this.card,
      createKeyHelp(KEY_HELP),
      this.sidebar.ruleView,
    );
    setChildren(page.root, createElement("div", "wb-labeller", main, !page.second && this.sidebar.view));
    addKeyHandler(page, (event) => this.handleKey(event));
    saveState.addEventListener("change", () => this.showStatus(), { signal: page.signal });
    keepLeasesAlive(
      page,
      () => this.refresh(),
      () => this.isStarved,
    );
    this.showStatus();
    this.showName(null);
    this.refresh();
  }

  /** Whether all remaining names are leased to other tabs. */
  get isStarved() {
    return !this.current && this.isExhausted && this.shared;
  }

  get leasedTexts() {
    return [this.current, ...this.queue, ...this.sidebar.questions].filter(Boolean).map(({ text }) => text);
  }

  handleKey(event) {
    const key = event.key.toLowerCase();
    if (this.current) this.typeAhead.extendRun();
    if (key === "u" || (key === "z" && (event.ctrlKey || event.metaKey))) this.undo();
    else if (this.sidebar.handleKey(event)) return true;
    else if (!this.current) {
      if (!this.isExhausted) this.typeAhead.addKey(event);
      return false;
    } else if (key === "enter") this.acceptParse();
    else if (key === "s") this.submitAnswer({ type: "skip" });
    else if (key === "x") this.submitAnswer({ type: "label", spans: [] });
    else return this.editor.handleKey(event);
    return true;
  }

  acceptParse() {
    const { annotation } = this.editor;
    const spans = annotation.getSpans();
    const guessed = this.page.second ? {} : { guessed: !annotation.isChanged };
    if (spans.length) this.submitAnswer({ type: "label", spans, ...guessed });
    else this.showError(NO_PART_MESSAGE);
  }

  submitAnswer(answer) {
    const name = this.current;
    const editedName = { ...name, spans: this.editor.annotation.getSpans() };
    if (answer.spans?.length) this.latestLabel = { text: name.text, spans: answer.spans };
    this.recordAnswer({ ...answer, text: name.text }, () => {
      if (this.current) this.queue.unshift(this.current);
      this.latestLabel = null;
      this.showName(editedName);
    });
    this.showName(this.queue.shift());
  }

  recordAnswer(answer, restore) {
    this.undoStack.push({ key: enqueueAnswer(this.page, answer), text: answer.text, restore });
    this.refresh();
  }

  undo() {
    // An answer that is still buffered is the latest. Buffered edits would land on the restored name.
    const { keys } = this.typeAhead;
    const answerIndex = keys.findLastIndex(({ key }) => ANSWER_KEYS.includes(key.toLowerCase()));
    keys.length = Math.max(answerIndex, 0);
    if (answerIndex >= 0) return;
    const lastStep = this.undoStack.pop();
    if (!lastStep) return;
    enqueueAnswer(this.page, { type: "undo", undoes: lastStep.key });
    lastStep.restore();
    this.refresh();
  }

  /** Ask the refitted model for questions: one request at a time, and again if answers came since. */
  async refresh() {
    this.refreshRequestCount += 1;
    if (this.isRefreshing) return;
    this.isRefreshing = true;
    this.page.root.ariaBusy = "true";
    for (let servedCount = 0; servedCount !== this.refreshRequestCount && !this.page.signal.aborted;) {
      await waitUntilSaved();
      const [requestCount, latestLabel] = [this.refreshRequestCount, this.latestLabel];
      const { second } = this.page;
      const exclude = this.current ? [this.current.text] : [];
      try {
        this.applyResponse(await postJson("questions", this.page, { exclude, held: this.leasedTexts, second }));
        if (requestCount !== this.refreshRequestCount) continue;
        if (!second) {
          const followUp = await postJson("lesson", this.page, { after: latestLabel?.text, held: this.leasedTexts });
          this.sidebar.showFollowUp(followUp, latestLabel, (question) => this.isNew(question));
        }
        servedCount = requestCount;
      } catch (error) {
        this.showError(error.message);
        await waitBeforeRetry();
        this.showStatus();
      }
    }
    this.isRefreshing = false;
    this.page.root.ariaBusy = "false";
  }

  applyResponse(response) {
    this.queue = response.questions.filter((question) => this.isNew(question));
    if (!this.page.second) this.sidebar.showCoverage(response);
    this.shared = response.shared;
    this.isExhausted = !response.questions.length;
    if (!this.current) this.showName(this.queue.shift());
    const { keys } = this.typeAhead;
    while (this.current && keys.length) this.handleKey(keys.shift());
    if (!this.current && this.isExhausted) keys.length = 0;
  }

  isNew({ text }) {
    return text !== this.current?.text && !this.undoStack.some((step) => step.text === text);
  }

  showName(name) {
    this.current = name;
    if (!name) return this.showEmptyState();
    const actions = createElement(
      "div",
      "wb-row wb-actions",
      createButton("Accept", "Enter", () => this.acceptParse(), "wb-primary"),
      createButton("Skip", "S", () => this.submitAnswer({ type: "skip" })),
      createButton("Not a name", "X", () => this.submitAnswer({ type: "label", spans: [] })),
      createButton("Undo", "U", () => this.undo()),
      this.status,
    );
    const reason = createElement("p", "wb-eyebrow", `Why this name: ${name.reason}`);
    setChildren(this.card, reason, this.editor.view, actions);
    this.card.dataset.text = name.text;
    this.editor.load(name);
  }

  showEmptyState() {
    delete this.card.dataset.text;
    const [title, text] = EMPTY_STATES[this.isStarved ? "shared" : this.page.second ? "second" : "done"];
    const resultsButton = !this.isStarved && createButton("See the results", "", this.page.done, "wb-primary");
    const message = this.isExhausted
      ? [createElement("h2", "", title), createElement("p", "", text), resultsButton]
      : [createElement("p", "", "Choosing the names that teach most…")];
    const footer = createElement(
      "div",
      "wb-row wb-actions",
      createButton("Undo", "U", () => this.undo()),
      this.status,
    );
    setChildren(this.card, createElement("div", "wb-empty", ...message), this.undoStack.length && footer);
  }

  showStatus() {
    this.status.textContent = saveState.status.isSaved ? "All saved" : "Saving…";
    this.showError(saveState.status.errorMessage);
  }

  showError(message) {
    this.errorBanner.hidden = !message;
    this.errorBanner.textContent = message;
  }
}
