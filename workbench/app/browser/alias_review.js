// The Aliases page: the list of proposed aliases that a curator accepts or declines.

import { waitUntilSaved } from "./api_client.js";
import { createScoreMeter, CurationView } from "./curation_view.js";
import { createButton, createElement, createUserText, setChildren } from "./dom.js";
import { formatCount, formatNumber } from "./formatting.js";

const VISIBLE_ROW_COUNT = 5;
const SOURCE_LABELS = {
  confirmed: "Confirmed by a person",
  duplicate: "Grouped with the entry as a duplicate",
  definition: "Defined in your data",
  identifier: "Shares an identifier with the entry",
  "short form": "Used beside the full name",
  variant: "A variant that your data uses",
  match: "Resembles the entry",
};
// The field of a proposal, the field of the gains, the noun in both numbers, and what the gain is.
const UNITS = [
  ["occurrences", "rows", "row", "rows", "now matched"],
  ["mentions", "mentions", "mention", "mentions", "now found"],
  ["searches", "searches", "search", "searches", "now covered"],
];

const formatEntryCount = (count) => `${formatNumber(count)} ${count === 1 ? "entry" : "entries"}`;

/** Return the evidence of `item`, with the first occurrence of its text highlighted. */
function createEvidence({ evidence, text }) {
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![\\p{L}\\p{N}])`, "iu");
  const match = pattern.exec(evidence);
  const parts = match
    ? [evidence.slice(0, match.index), createElement("mark", "", match[0]), evidence.slice(match.index + match[0].length)]
    : [evidence];
  return Object.assign(createElement("div", "evidence", ...parts), { dir: "auto" });
}

/** Mount the alias review in `page.root`. */
export function start(page) {
  new AliasReview(page, "proposals").refresh();
}

class AliasReview extends CurationView {
  constructor(page, route) {
    super(page, route);
    this.gains = createElement("div", "wb-gains");
    this.families = createElement("section", "wb-families");
    this.figures.after(this.gains);
    this.figures.parentNode.append(this.families);
    this.gains.hidden = this.families.hidden = true;
  }

  get hint() {
    if (this.page.second) return "A colleague has judged these. They are drawn at random.";
    if (this.state.scanning) return "Start with these, while the rest are written and looked for in your data.";
    return "Those that add the most come first. ↑ and ↓ move without deciding.";
  }

  buildRequest() {
    return { ...super.buildRequest(), search: this.page.search };
  }

  getKeyBindings() {
    const accept = () => (this.form.hidden ? this.submitVerdict(true) : this.saveField({ acceptProposal: true }));
    const decline = () => this.submitVerdict(false);
    return {
      ...this.getIdleKeyBindings(),
      a: accept,
      Enter: accept,
      r: decline,
      x: decline,
      o: () => this.submitVerdict(false, true),
      e: () => this.openAliasField(true),
      n: () => this.openAliasField(false),
      ArrowDown: () => this.moveCursor(1),
      ArrowUp: () => this.moveCursor(-1),
    };
  }

  moveCursor(step) {
    this.queue.moveCursor(step);
    this.closeField(); // its text belongs to the former item
  }

  /** With `blocksMatch`, the text names another entity and never matches this entry. */
  submitVerdict(accepted, blocksMatch = false) {
    this.closeField();
    const item = this.queue.takeCurrent();
    const aliases = [{ id: item.id, text: item.text, accepted, blocks_match: blocksMatch, origin: "proposed" }];
    this.recordAnswer(
      { type: "aliases", aliases },
      [item],
      this.describeVerdict(accepted, item.text, item, blocksMatch),
    );
  }

  openAliasField(isReplacing) {
    if (!this.form.hidden && isReplacing === this.isReplacing) return this.field.focus();
    this.isReplacing = isReplacing;
    this.openField(
      isReplacing ? "Edit this alias" : "Add an alias to this entry",
      isReplacing ? this.queue.current.text : "",
    );
  }

  handleFieldKey(key) {
    if (key === "Enter") this.saveField({ acceptProposal: false });
    else if (key === "Escape") this.closeField();
    return key === "Enter" || key === "Escape";
  }

  /** Save the typed alias. An edit replaces the proposal; `acceptProposal` accepts it beside an addition. */
  saveField({ acceptProposal }) {
    const { isReplacing } = this;
    const item = this.queue.current;
    const text = this.field.value.trim();
    const isBlank = !/[\p{L}\p{N}]/u.test(text);
    if (text === item.text || (isBlank && acceptProposal && !isReplacing)) return this.submitVerdict(true);
    if (!isBlank) {
      const aliases = [{ id: item.id, text, accepted: true, origin: "typed" }];
      const judgesProposal = isReplacing || acceptProposal;
      if (judgesProposal)
        aliases.unshift({
          id: item.id,
          text: item.text,
          accepted: !isReplacing,
          blocks_match: false,
          origin: "proposed",
        });
      const shownText = judgesProposal && !isReplacing ? `${item.text} · ${text}` : text;
      this.recordAnswer(
        { type: "aliases", aliases },
        judgesProposal ? [this.queue.takeCurrent()] : [],
        this.describeVerdict(true, shownText, item),
      );
    }
    this.closeField();
  }

  describeVerdict(accepted, text, item, blocksMatch) {
    const [alias, name] = [createUserText("strong", text), createUserText("", item.name)];
    if (accepted) return ["Accepted ", alias, " for ", name];
    return [alias, blocksMatch ? " will never match " : " is not worth exporting for ", name];
  }

  async submitFamilyVerdict(family, accepted) {
    await waitUntilSaved(); // the server lists the members, and must know the earlier answers
    if (this.isAnswered(family)) return;
    this.closeField();
    // Duplicates are single proposals too.
    const members = this.queue.takeAll((item) => item.source === family.key && !item.held_back);
    const title = createElement("strong", "", family.title);
    const outcome = accepted ? "added for" : "not worth exporting for";
    this.recordAnswer(
      { type: "family", family: family.key, accepted, search: this.page.search },
      members,
      [title, `: ${outcome} ${formatEntryCount(family.entry_count)}`],
    );
    this.render();
  }

  isAnswered(family) {
    return this.undoStack.some(({ answer }) => answer?.family === family.key);
  }

  render() {
    super.render();
    const { families = [], gains = {} } = this.state;
    const undecided = families.filter((family) => !this.isAnswered(family));
    const rows = undecided.map((family) => this.renderFamily(family));
    // A reply that changes nothing must not replace a button between press and release.
    this.families.hidden = !rows.length;
    if (!createElement("section", this.families.className, ...rows).isEqualNode(this.families))
      setChildren(this.families, ...rows);
    const gainTexts = UNITS.filter(([, field]) => Number.isInteger(gains[field])).map(
      ([, field, singular, plural, effect]) =>
        createElement(
          "span",
          "",
          createElement("strong", "", formatNumber(gains[field])),
          ` ${gains[field] === 1 ? singular : plural} ${effect}`,
        ),
    );
    setChildren(this.gains, "Gained by accepted aliases:", ...gainTexts);
    this.gains.hidden = !gainTexts.length;
  }

  renderFamily(family) {
    const examples = family.examples.map(([name, text]) => `${name} → ${text}`).join("  ·  ");
    return createElement(
      "div",
      "family",
      createElement(
        "div",
        "summary",
        createElement("strong", "", `${family.title}: ${formatEntryCount(family.entry_count)}`),
        createUserText("why", examples),
      ),
      family.use_count > 0 && createElement("span", "why", `${formatCount(family.use_count, "use")} in your data`),
      createButton("Add all", "", () => this.submitFamilyVerdict(family, true)),
      createButton("Leave all out", "", () => this.submitFamilyVerdict(family, false)),
    );
  }

  renderBody() {
    const { items, cursor } = this.queue;
    if (!items.length) {
      if (this.state.families?.length) return [this.renderEmptyState("No single proposals are waiting", "The rest are grouped below.")];
      const advice = this.page.search ? "Try other words." : "Import documents or names, or write a recipe, to get more.";
      return [this.renderEmptyState("No proposals are waiting", advice)];
    }
    const firstIndex = Math.max(0, cursor - 2);
    return items
      .slice(firstIndex, firstIndex + VISIBLE_ROW_COUNT)
      .map((item, index) => this.renderRow(item, firstIndex + index));
  }

  renderRow(item, index) {
    const isCurrent = index === this.queue.cursor;
    const row = createElement(
      "div",
      isCurrent ? "row proposal current" : "row proposal",
      createElement(
        "div",
        "main",
        createUserText("text", item.text),
        createElement("span", "of", "for ", createUserText("name", item.name)),
      ),
      createElement(
        "div",
        "chips",
        ...UNITS.filter(([field]) => item[field] > 0).map(([field, , singular, plural]) =>
          createElement("span", "chip good", `${formatNumber(item[field])} ${item[field] === 1 ? singular : plural} in your data`),
        ),
        item.held_back && createElement("span", "chip warning", item.held_back),
      ),
      "score" in item && createScoreMeter(item.score),
      item.evidence && createEvidence(item),
      isCurrent && this.renderDetails(item),
    );
    row.onclick = () => {
      if (!isCurrent) this.moveCursor(index - this.queue.cursor);
    };
    return row;
  }

  renderDetails(item) {
    return createElement(
      "div",
      "details",
      item.source && createElement("div", "why", SOURCE_LABELS[item.source]),
      item.via && createElement("div", "why", "Made by: ", createElement("code", "", item.via)),
      item.collisions.length > 0 &&
        createElement("div", "why", "Could also mean ", createUserText("strong", item.collisions.join(" · "))),
      createElement(
        "div",
        "buttons",
        this.createKeyButton("Accept", "a", "wb-primary"),
        this.createKeyButton("Not worth exporting", "r"),
        this.createKeyButton("Another entity", "o"),
        this.createKeyButton("Edit", "e"),
        this.createKeyButton("Add another", "n"),
      ),
    );
  }
}
