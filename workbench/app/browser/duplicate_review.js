// The Duplicates page: the queue of "same or different?" questions about pairs of groups.

import { createScoreMeter, CurationView } from "./curation_view.js";
import { createElement, createUserText } from "./dom.js";
import { formatCount } from "./formatting.js";

/** Mount the duplicate review in `page.root`. */
export function start(page) {
  new DuplicateReview(page, "duplicates").refresh();
}

class DuplicateReview extends CurationView {
  hint = "The pairs whose answers settle most rows, or teach most, come first.";

  buildRequest() {
    return { ...super.buildRequest(), list_key: this.page.list_key };
  }

  getKeyBindings() {
    return {
      ...this.getIdleKeyBindings(),
      y: () => this.submitAnswer(true),
      n: () => this.submitAnswer(false),
      s: () => this.recordAnswer(null, [this.queue.takeCurrent()], ["Skipped a pair"]),
    };
  }

  submitAnswer(isSame) {
    const item = this.queue.takeCurrent();
    const [left, right] = item.sides;
    const [leftName, rightName] = item.sides.map(({ members }) => createUserText("strong", members[0].text));
    this.recordAnswer(
      { type: "duplicate", list_key: this.page.list_key, left: left.row, right: right.row, is_same: isSame },
      [item],
      [leftName, isSame ? " is the same as " : " is different from ", rightName],
    );
  }

  renderBody() {
    const item = this.queue.current;
    if (!item) {
      const hasSkipped = this.undoStack.some((step) => !step.answer);
      const title = hasSkipped ? "Only pairs that you skipped are left" : "Nothing is left to ask";
      return [this.renderEmptyState(title, "Look through the groups, or make the master list below.")];
    }
    return [
      this.state.is_settled &&
        createElement("div", "settled", "More answers would change little. You can stop here."),
      createElement(
        "div",
        "question",
        createElement("div", "why", "Same or different?"),
        createElement(
          "div",
          "chips",
          createElement("span", "chip good", `settles ${formatCount(item.rows, "row")}`),
          createElement("span", "chip", item.is_merged ? "in one group so far" : "apart so far"),
          createScoreMeter(item.probability),
        ),
      ),
      createElement("div", "sides", ...item.sides.map((side) => this.renderSide(side))),
      createElement(
        "div",
        "buttons",
        this.createKeyButton("Same", "y"),
        this.createKeyButton("Different", "n"),
        this.createKeyButton("Skip", "s"),
      ),
    ].filter(Boolean);
  }

  renderSide({ members, rows, hidden, earlier_names }) {
    const renderMember = (member, index) =>
      createElement(
        "div",
        "member",
        createUserText(index ? "" : "text", member.text),
        member.rows > 1 && createElement("span", "of", `×${member.rows.toLocaleString()}`),
        createElement("div", "chips", ...member.cells.map((cell) => createUserText("chip", cell))),
      );
    const remainder = hidden ? `, with ${formatCount(hidden, "more spelling")}` : "";
    return createElement(
      "div",
      "side",
      ...members.map(renderMember),
      ...earlier_names.map((text) => renderMember({ text, rows: 0, cells: ["in an earlier file"] }, 1)),
      createElement("div", "why", formatCount(rows, "row") + remainder),
    );
  }
}
