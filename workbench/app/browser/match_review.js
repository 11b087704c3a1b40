// The Match page: the queue of names whose match needs review.

import { postJson } from "./api_client.js";
import { createScoreMeter, CurationView } from "./curation_view.js";
import { createButton, createElement, createUserText, setChildren } from "./dom.js";
import { formatCount, formatPercent } from "./formatting.js";

const HINTS = {
  review: "The names whose answers teach most come first.",
  audit: "These are drawn at random from the matches and the near ones. Your answers move the threshold.",
  second: "A colleague has answered these. Click an entry, or press its number.",
};
const RELATIONS = { branch: " is a branch of ", parent: " is the parent of " };
const isMatch = (answer) => answer?.type === "match" && answer.id !== null && !answer.relation;

/** Mount the match review in `page.root`. */
export function start(page) {
  new MatchReview(page).refresh();
}

class MatchReview extends CurationView {
  hint = HINTS[this.page.second ? "second" : this.page.audit ? "audit" : "review"];
  defaultIndex = this.page.second ? -1 : 0; // a second opinion has no preselected candidate
  selectedIndex = this.defaultIndex;
  searchResult = {};

  constructor(page) {
    super(page, "review");
    this.field.oninput = () => this.search();
    this.targets = Object.assign(createElement("div", "wb-targets"), { hidden: true });
    this.figures.after(this.targets);
  }

  render() {
    super.render();
    const { precision } = this.state;
    const signature = JSON.stringify(precision);
    if (signature === this.targetsSignature) return; // a button must not be replaced between press and release
    [this.targetsSignature, this.targets.hidden] = [signature, !precision];
    if (!precision) return;
    setChildren(
      this.targets,
      createElement("strong", "", "How many of the automatic matches must be right?"),
      createElement("div", "choices", ...precision.targets.map((choice) => this.renderTarget(choice))),
      createElement("div", "note", precision.note),
    );
  }

  renderTarget({ target, label, rows, share, selected }) {
    const selectTarget = () => {
      if (!selected) this.recordAnswer({ type: "target", target }, [], [`Set the target to ${label}`]);
      this.render();
    };
    const button = createButton(createElement("strong", "", label), "", selectTarget);
    button.append(`${formatCount(rows, "row")} matched (${formatPercent(share)})`);
    button.ariaPressed = String(selected);
    return button;
  }

  buildRequest() {
    return { ...super.buildRequest(), audit: this.page.audit };
  }

  /** The candidates or, during a search, the results for the current query. */
  get options() {
    if (this.form.hidden) return this.queue.current?.candidates ?? [];
    return this.searchResult.words === this.field.value ? this.searchResult.entries : [];
  }

  getIdleKeyBindings() {
    return { ...super.getIdleKeyBindings(), a: () => this.keepAsAlias() };
  }

  getKeyBindings() {
    const digitBindings = [1, 2, 3, 4, 5].map((digit) => [digit, () => this.selectOption(digit - 1)]);
    const answerNoMatch = () => this.submitAnswer(null);
    return {
      ...this.getIdleKeyBindings(),
      ...Object.fromEntries(digitBindings),
      Enter: () => this.selectOption(this.selectedIndex),
      n: answerNoMatch,
      0: answerNoMatch,
      b: () => this.selectOption(this.selectedIndex, "branch"),
      p: () => this.selectOption(this.selectedIndex, "parent"),
      f: () => this.openField("Find an entry by name or id", ""),
      s: () => this.advance(null, ["Skipped ", createUserText("strong", this.queue.current.text)]),
      ArrowDown: () => this.moveSelection(1),
      ArrowUp: () => this.moveSelection(-1),
    };
  }

  handleFieldKey(key) {
    if (key === "Escape") this.closeField();
    else if (["Enter", "ArrowDown", "ArrowUp"].includes(key)) this.runKeyAction(key);
    else return false;
    return true;
  }

  async search() {
    const words = this.field.value;
    this.render(); // stale results can't be selected, so they must not be shown
    const { entries } = await postJson("entries", this.page, { words }).catch(() => ({ entries: [] }));
    if (words !== this.field.value) return;
    [this.searchResult, this.selectedIndex] = [{ words, entries }, 0];
    this.render();
  }

  moveSelection(step) {
    this.selectedIndex = Math.max(0, Math.min(this.selectedIndex + step, this.options.length - 1));
  }

  selectOption(index, relation) {
    if (this.options[index]) this.submitAnswer(this.options[index], relation);
  }

  submitAnswer(entry, relation) {
    const { text, columns, audited, confidence } = this.queue.current;
    const predicate = entry
      ? [RELATIONS[relation] ?? " is ", createUserText("strong", entry.name)]
      : [" is not in the master list"];
    const answer = { type: "match", text, columns, id: entry?.id ?? null, relation, audited, confidence };
    this.advance(answer, [createUserText("strong", text), ...predicate]);
  }

  advance(answer, summary) {
    this.recordAnswer(answer, [this.queue.takeCurrent()], summary);
    this.closeField();
  }

  closeField() {
    this.selectedIndex = this.defaultIndex; // an index into a search's results means nothing among the candidates
    super.closeField();
  }

  keepAsAlias() {
    const { answer } = this.undoStack.at(-1) ?? {};
    if (!isMatch(answer)) return;
    const { text, id } = answer;
    const aliases = [{ id, text, accepted: true, origin: "matched" }];
    this.recordAnswer({ type: "aliases", aliases }, [], ["Kept ", createUserText("strong", text), " as an alias"]);
  }

  renderExtraButtons({ answer }) {
    return isMatch(answer) ? [this.createKeyButton("Keep as an alias", "a")] : [];
  }

  renderBody() {
    const item = this.queue.current;
    if (!item && this.state.pending) {
      const explanation = this.page.audit
        ? "A fair sample needs every row, so the checks begin after the last."
        : "Names to review appear here as they are found.";
      return [
        createElement("div", "ending", createElement("strong", "", "Your list is still being matched"), explanation),
      ];
    }
    if (!item) {
      const hasSkipped = this.state.waiting > 0 && this.undoStack.some((step) => !step.answer);
      const task = this.page.audit ? "check" : "review";
      const title = hasSkipped ? "Only names that you skipped are left" : `Nothing is left to ${task}`;
      return [this.renderEmptyState(title, "Download your table below. The Results page has every row.")];
    }
    const hasSearched = !this.form.hidden && this.field.value && this.searchResult.words === this.field.value;
    const question = createElement(
      "div",
      "question",
      createElement("div", "why", "Which entry is this?"),
      createUserText("text", item.text),
      createElement(
        "div",
        "chips",
        item.rows > 1 && createElement("span", "chip good", `settles ${formatCount(item.rows, "row")}`),
        ...this.renderCells(item),
      ),
      item.namesakes &&
        createElement(
          "div",
          "why",
          "Other rows with this name (",
          createUserText("", item.namesakes),
          ") get this answer only if their columns don't contradict it.",
        ),
      item.reason &&
        createElement(
          "div",
          "why",
          item.isMatched ? "Why it was matched: " : "Why it is here: ",
          createUserText("", item.reason),
        ),
    );
    const options = this.options.map((entry, index) => this.renderOption(entry, index));
    return [
      question,
      ...(options.length || !hasSearched ? options : [createElement("div", "ending", "No entry has these words.")]),
      createElement(
        "div",
        "buttons",
        this.createKeyButton("Match", "Enter", "wb-primary"),
        this.createKeyButton("None of these", "n"),
        this.createKeyButton("A branch of it", "b"),
        this.createKeyButton("Its parent", "p"),
        this.createKeyButton("Find another", "f"),
        this.createKeyButton("Skip", "s"),
      ),
    ];
  }

  renderCells({ cells }) {
    return cells.map((cell) => createUserText("chip", cell));
  }

  renderOption(entry, index) {
    const row = createElement(
      "div",
      index === this.selectedIndex ? "row option current" : "row option",
      this.form.hidden && createElement("kbd", "", String(index + 1)),
      createElement("div", "main", createUserText("name", entry.name), createUserText("of", entry.id)),
      createElement("div", "chips", ...this.renderCells(entry)),
      "score" in entry && createScoreMeter(entry.score),
    );
    row.onclick = () => this.selectOption(index);
    return row;
  }
}
