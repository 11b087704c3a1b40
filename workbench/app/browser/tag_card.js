// The side panel's card for the current selection: add, remove, resize and link tags.

import { createButton, createElement, createKeyHelp, createUserText, setChildren } from "./dom.js";
import { formatPercent } from "./formatting.js";
import { conflicts, hasSameOffsets, isSameTag, overlaps, strictlyContains } from "./marked_text.js";

const CANDIDATES_DEBOUNCE_MS = 120; // so that a moving caret sends no requests
const MAX_NAME_LENGTH = 200;
const KEY_HELP = {
  "Alt+↓": "Go to the next tag",
  "Ctrl+Enter": "Confirm it, or tag the selection",
  "Alt+Enter": "Add a tag inside or around another",
  "Ctrl+Shift+Enter": "All tags are right",
  "Ctrl+Z": "Undo",
};

/**
 * Return what `selection` refers to: a `mention` or an untagged `range`, with the `overlapping`
 * mentions, or null. Among nested tags, a caret refers to the innermost, unless `selectedTag` is set.
 */
export function findTarget(draft, mentions, selection, selectedTag) {
  if (!selection) return null;
  const createTarget = (mention) => ({
    mention,
    overlapping: mentions.filter((tag) => tag !== mention && overlaps(tag, mention)),
  });
  const selectedMention = selectedTag && mentions.find((tag) => isSameTag(tag, selectedTag));
  if (selectedMention) return createTarget(selectedMention);
  const selectedText = draft.getText(selection);
  const start = selection.start + selectedText.length - selectedText.trimStart().length;
  const range = { start, end: start + selectedText.trim().length };
  if (!selectedText) {
    const mention = mentions.findLast((tag) => tag.start <= start && start <= tag.end);
    return mention ? createTarget(mention) : null;
  }
  if (!selectedText.trim() || selectedText.length > MAX_NAME_LENGTH) return null;
  const mention = mentions.find((tag) => hasSameOffsets(tag, range));
  return mention ? createTarget(mention) : { range, overlapping: mentions.filter((tag) => overlaps(tag, range)) };
}

/** Whether a person chose the mention's link. On a tag with the verdict "mention", the model did. */
export const isChecked = ({ verdict }) => verdict === "linked" || verdict === "nil";

/** Whether other entries fit the mention about as well as its suggested one. */
export const isTied = (mention) => Boolean(mention.tied) && !isChecked(mention);

const getOffsetDistance = (left, right) => Math.abs(left.start - right.start) + Math.abs(left.end - right.end);

/** Shows the actions and candidate entries for a target from `findTarget`. */
export class TagCard {
  node = createElement("div", "wb-card wb-tag-card");
  labels = []; // the types in use
  primaryAction = null; // what Ctrl+Enter does
  nestAction = null; // what Alt+Enter does
  #signature;
  #timer;

  /** `selectMention(mention)` switches the card to another tag at the caret. */
  constructor(page, reportError, selectMention) {
    this.selectMention = selectMention;
    this.page = page;
    this.reportError = reportError;
  }

  update(draft, target) {
    const span = target?.mention ?? target?.range;
    const text = span && draft.getText(span);
    const signature = JSON.stringify([
      draft.id,
      target,
      text,
      target?.overlapping?.map((tag) => draft.getText(tag)),
      this.labels,
      draft.names.get(span?.kb_id),
    ]);
    if (signature === this.#signature) return;
    this.#signature = signature;
    clearTimeout(this.#timer);
    this.primaryAction = this.nestAction = null;
    if (!target) this.#showHelp();
    else if (target.mention) this.#showMention(draft, target, text);
    else this.#showRange(draft, target, text);
  }

  #showHelp() {
    const createHint = (question, answer) => createElement("p", "wb-hint", createElement("b", "", question), answer);
    setChildren(
      this.node,
      createElement("p", "wb-eyebrow", "Put it right"),
      createHint("Wrong entry, or no name?", "Click the tag."),
      createHint("A name was missed?", "Select its words."),
      createHint("A tag is too long or short?", "Select the right words."),
      createHint("A name inside a name?", "Select it too."),
      createKeyHelp(Object.entries(KEY_HELP)),
    );
  }

  #showRange(draft, { range, overlapping }, text) {
    const { untyped, nominal } = this.page;
    const types = this.labels.filter((label) => label !== nominal);
    const createAddAction = (label) => () => draft.addTag(range, label, overlapping);
    const addName = createAddAction(types.length === 1 ? types[0] : untyped);
    const conflicting = overlapping.filter((tag) => conflicts(tag, range));
    const isNested = overlapping.some((left) => overlapping.some((right) => strictlyContains(left, right)));
    const nearest = overlapping.toSorted(
      (left, right) => getOffsetDistance(left, range) - getOffsetDistance(right, range),
    );
    const createResizeAction = (mention) => () => draft.resizeTags([...new Set([mention, ...conflicting])], range);
    const preposition = overlapping.some((tag) => strictlyContains(tag, range)) ? "inside" : "around";
    this.primaryAction = isNested
      ? createResizeAction(nearest[0])
      : overlapping.length
        ? () => draft.resizeTags(overlapping, range)
        : addName;
    this.nestAction = conflicting.length ? null : addName;
    const replaceButtons = nearest.map((tag, index) =>
      createButton(
        createElement("span", "", "In place of ", createUserText("wb-quoted", draft.getText(tag))),
        index ? "" : "Ctrl+Enter",
        createResizeAction(tag),
        index ? "" : "wb-primary",
      ),
    );
    setChildren(
      this.node,
      createElement("p", "wb-eyebrow", "Selected words"),
      createUserText("wb-mention", text),
      createElement(
        "div",
        "wb-row",
        ...(isNested
          ? replaceButtons
          : [
              createButton(
                overlapping.length ? "Tag just these words" : "Add tag",
                "Ctrl+Enter",
                this.primaryAction,
                "wb-primary",
              ),
            ]),
        overlapping.length > 0 &&
          this.nestAction &&
          createButton(`Add a tag ${preposition}`, "Alt+Enter", this.nestAction),
        this.nestAction &&
          Object.assign(createButton("Add as nominal", "", createAddAction(nominal)), {
            title: "For words that describe an entity, such as “the company”",
          }),
      ),
    );
  }

  #renderOverlaps(draft, mention, overlapping) {
    const createLink = (tag) => {
      const relation = strictlyContains(tag, mention)
        ? "Inside "
        : strictlyContains(mention, tag)
          ? "Holds "
          : "Overlaps ";
      const type = tag.label === this.page.untyped ? "" : ` (${tag.label})`;
      return createButton(
        createElement("span", "", relation, createUserText("wb-quoted", draft.getText(tag)), type),
        "",
        () => this.selectMention(tag),
        "wb-link",
      );
    };
    return overlapping.length > 0 && createElement("div", "wb-nest", ...overlapping.map(createLink));
  }

  #showMention(draft, { mention, overlapping }, text) {
    const isConfirmed = isChecked(mention);
    if (!isConfirmed) this.primaryAction = () => draft.linkMention(mention, mention.kb_id);
    const options = createElement("div", "wb-options");
    const search = Object.assign(createElement("input", "wb-field"), {
      type: "search",
      placeholder: "Search the master list for another entry",
    });
    const showCandidates = (candidates) =>
      setChildren(options, ...this.#renderOptions(draft, mention, candidates, search.value));
    const fetchCandidates = () => {
      clearTimeout(this.#timer);
      const timer = (this.#timer = setTimeout(async () => {
        const [{ start, end }] = draft.content.toCodePoints([mention]);
        const response = await draft
          .postContent("candidates", { start, end, words: search.value })
          .catch(this.reportError);
        if (response && timer === this.#timer) showCandidates(response.candidates);
      }, CANDIDATES_DEBOUNCE_MS));
    };
    let isAdding = false;
    const addEntry = async (choice) => {
      if (isAdding) return;
      isAdding = true;
      const signature = this.#signature;
      const response = await draft.addEntry(mention, choice).catch(this.reportError);
      isAdding = false;
      if (response?.duplicates && signature === this.#signature)
        this.#showDuplicates(text, response.duplicates, addEntry, () =>
          this.#showMention(draft, { mention, overlapping }, text),
        );
    };
    search.oninput = fetchCandidates;
    showCandidates([]);
    fetchCandidates();
    setChildren(
      this.node,
      createElement(
        "div",
        "wb-row",
        createElement("p", "wb-eyebrow", isConfirmed ? "Checked" : mention.verdict ? "Link suggested" : "Suggested"),
        this.#renderTypeField(draft, mention),
      ),
      createUserText("wb-mention", text),
      this.#renderOverlaps(draft, mention, overlapping),
      createElement(
        "div",
        "wb-row",
        this.primaryAction && createButton("Right", "Ctrl+Enter", this.primaryAction, "wb-primary"),
        createButton("Remove tag", "", () => draft.removeTag(mention)),
        !mention.kb_id &&
          mention.label !== this.page.nominal &&
          createButton("Add to master list", "", () => addEntry({})),
      ),
      isTied(mention) && createElement("p", "wb-remark", "Several entries fit. Choose the right one."),
      search,
      options,
    );
  }

  #showDuplicates(text, duplicates, addEntry, cancel) {
    clearTimeout(this.#timer);
    this.primaryAction = null;
    const createOption = ({ id, name, cells }) =>
      createButton(
        createElement(
          "span",
          "",
          "Link to ",
          createUserText("wb-quoted", name),
          createUserText("wb-facts", cells.join(" · ")),
        ),
        "",
        () => addEntry({ link_to: id }),
      );
    setChildren(
      this.node,
      createUserText("wb-mention", text),
      Object.assign(
        createElement("div", "wb-notice wb-info", "The master list already has this name. Is it the same entity?"),
        { role: "alert" },
      ),
      createElement("div", "wb-row", ...duplicates.map(createOption)),
      createElement(
        "div",
        "wb-row",
        createButton("Add anyway", "", () => addEntry({ allow_duplicate: true })),
        createButton("Cancel", "", cancel, "wb-quiet"),
      ),
    );
  }

  #renderOptions(draft, mention, candidates, query) {
    const { kb_id } = mention;
    const isLinkMissing = kb_id && !query && !candidates.some(({ id }) => id === kb_id);
    const linkedEntries = isLinkMissing ? [{ id: kb_id, name: draft.names.get(kb_id) ?? kb_id }] : [];
    return [...linkedEntries, ...candidates, { id: null, name: "Not in the master list" }].map(
      ({ id, name, type, cells, score }) => {
        const cellText = cells?.join(" · ");
        const option = createButton(
          createElement(
            "span",
            "",
            createUserText("wb-entry-name", name),
            cellText && createUserText("wb-facts", cellText),
          ),
          "",
          () => draft.linkMention(mention, id, type),
          "wb-option",
        );
        if (typeof score === "number") option.append(createElement("span", "wb-count", formatPercent(score)));
        option.ariaPressed = id === kb_id && isChecked(mention);
        option.classList.toggle("wb-proposed", id === kb_id && !isChecked(mention));
        return option;
      },
    );
  }

  #renderTypeField(draft, mention) {
    const { untyped, nominal } = this.page;
    const field = Object.assign(createElement("input", "wb-field wb-type"), {
      placeholder: "none",
      ariaLabel: "Type of name",
    });
    const typeList = createElement(
      "datalist",
      "",
      ...[...new Set([...this.labels, nominal])].map((label) => createElement("option", "", label)),
    );
    typeList.id = "wb-types";
    field.setAttribute("list", typeList.id);
    field.value = mention.label === untyped ? "" : mention.label;
    field.onchange = () => {
      field.onchange = null; // taking the field off the page would fire it again
      const label = field.value.trim();
      if (label && !this.labels.includes(label)) this.labels.push(label);
      draft.setLabel(mention, label || untyped);
      this.selectMention({ ...mention, label: label || untyped });
    };
    return createElement("label", "wb-typed", "Type", field, typeList);
  }
}
