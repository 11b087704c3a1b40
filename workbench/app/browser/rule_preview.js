// Previews the rule that was induced from the latest label, and pins it on confirmation.

import { postJson } from "./api_client.js";
import { createButton, createElement, createNameView, setChildren } from "./dom.js";
import { formatCount, formatNumber } from "./formatting.js";

/** The "Apply to names like this" control. `recordAnswer(answer, restore)` saves an undoable answer. */
export class RulePreview {
  constructor(page, recordAnswer) {
    Object.assign(this, { page, recordAnswer, view: createElement("div", "") });
  }

  setRule(rule) {
    if (rule === this.rule) return;
    Object.assign(this, { rule, preview: null, isApplied: false });
    this.render();
  }

  /** The first call fetches the preview, and the second pins the rule. */
  async previewOrApply() {
    const { rule, preview } = this;
    if (!rule || this.isApplied || preview?.names === 0) return;
    if (preview) {
      this.isApplied = true;
      this.recordAnswer({ type: "rule", ...preview.setting }, () => {
        this.isApplied = false;
        this.render();
      });
    } else {
      try {
        const response = await postJson("rule", this.page, { rule });
        if (rule === this.rule) this.preview = response;
      } catch (error) {
        return setChildren(this.view, createElement("p", "wb-remark", error.message));
      }
    }
    this.render();
    this.view.scrollIntoView({ block: "nearest" });
  }

  render() {
    const { rule, preview } = this;
    const createButtonRow = (label, className) =>
      createElement(
        "div",
        "wb-row",
        createButton(label, "A", () => this.previewOrApply(), className),
      );
    if (!rule) return setChildren(this.view);
    if (!preview) return setChildren(this.view, createButtonRow("Apply to names like this…"));
    if (!preview.names)
      return setChildren(this.view, createElement("p", "wb-remark wb-alike", "No other name is like this one."));
    const nameCount = formatCount(preview.names, "name");
    if (this.isApplied) {
      const message = `Applied to ${nameCount}, and to later ones like them. It is pinned on the Rules page.`;
      return setChildren(this.view, createElement("p", "wb-remark wb-alike", message));
    }
    const effect = `It would decide ${nameCount} and change ${formatNumber(preview.changed)} of them, like this:`;
    const examples = preview.examples.map((name) => createNameView(name, this.page.parts));
    const previewView = createElement("div", "wb-alike", createElement("p", "wb-remark", effect), ...examples);
    setChildren(this.view, previewView, createButtonRow(`Apply to ${nameCount}`, "wb-primary"));
  }
}
