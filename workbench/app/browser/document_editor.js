// The Editor page: a text that is tagged as it is typed, beside the entries that it links to.

import { postJson, saveState, waitUntilSaved } from "./api_client.js";
import { DocumentMenu } from "./document_menu.js";
import { createButton, createElement, setChildren } from "./dom.js";
import { Draft } from "./draft.js";
import { EditableText } from "./editable_text.js";
import { EntryList } from "./entry_list.js";
import { isSameTag, strictlyContains } from "./marked_text.js";
import { findTarget, isChecked, isTied, TagCard } from "./tag_card.js";

const TRAINING_REMINDER_INTERVAL = 10; // reviewed documents; a long queue would never lead to training

/** Mount the document editor in `page.root`. */
export const start = (page) => new DocumentEditor(page).mount();

const createEmptyDocument = () => ({
  id: `note-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`,
  version: "",
  text: "",
  marks: [],
  reviewed: false,
});

/** Return the number of enclosing mentions for each of `mentions`, which are in reading order. */
function computeNestingDepths(mentions) {
  let openMentions = [];
  return mentions.map((mention) => {
    openMentions = [...openMentions.filter(({ end }) => end > mention.start), mention];
    return openMentions.filter((outer) => strictlyContains(outer, mention)).length;
  });
}

class DocumentEditor {
  #notice = createElement("div", "wb-toast");
  #actions = createElement("div", "wb-row wb-finish");
  #textContainer = createElement(
    "div",
    "wb-paper",
    createElement("p", "wb-remark wb-opening", "Getting the documents ready…"),
  );
  #status = createElement("span", "wb-status");
  #selection = null;
  #selectedTag = null; // one of the nested tags at the caret, until the caret moves
  #currentMention = null; // the mention that the card is about
  #openRequest = null; // identity token of the latest request to open a document
  #actionState = {};

  constructor(page) {
    this.page = page;
    this.storageKey = `wb-document ${page.project} ${page.imports}`;
    this.card = new TagCard(page, this.reportError, (mention) => this.#selectMention(mention));
    this.entries = new EntryList(page, this);
    this.menu = new DocumentMenu(page, this);
  }

  async mount() {
    const { root, signal } = this.page;
    const createLegendItem = (style, label) => createElement("span", `wb-legend wb-legend-${style}`, label);
    const bar = createElement(
      "div",
      "wb-row wb-bar",
      this.menu.node,
      createButton("New", "", () => this.#showDocument(createEmptyDocument())),
      this.#actions,
    );
    const legend = createElement(
      "div",
      "wb-row wb-foot",
      createLegendItem("suggested", "Suggested"),
      createLegendItem("tied", "Tied"),
      createLegendItem("unlisted", "Not in the master list"),
      createLegendItem("inner", "Inside another"),
      createLegendItem("checked", "Checked"),
      this.#status,
    );
    const side = createElement("div", "wb-side", this.card.node, this.entries.node);
    setChildren(
      root,
      createElement(
        "div",
        "wb-writing",
        createElement(
          "div",
          "wb-main",
          this.#notice,
          createElement("div", "wb-desk-top", bar, this.#textContainer, legend),
        ),
        side,
      ),
    );

    root.addEventListener("keydown", (event) => this.#handleKey(event));
    document.addEventListener("selectionchange", () => this.#syncSelection(), { signal });
    saveState.addEventListener("change", () => this.#render(), { signal });
    document.addEventListener("visibilitychange", () => this.draft?.save(), { signal });
    addEventListener("focus", () => this.draft?.refresh().catch(() => {}), { signal });
    addEventListener("beforeunload", (event) => this.#handleUnload(event), { signal });
    signal.addEventListener("abort", () => this.draft?.save());

    const lastDocumentId = sessionStorage.getItem(this.storageKey);
    if (lastDocumentId && (await this.open(lastDocumentId))) this.#loadListing();
    else await this.#openNext();
  }

  reportError = (error) => this.#showNotice(error.message, "error");

  /** Open the document `id`, and resolve to whether it exists. */
  async open(id) {
    const openRequest = (this.#openRequest = {});
    this.draft?.save();
    await waitUntilSaved();
    const response = await postJson("document", this.page, { id }).catch(this.reportError);
    if (response?.document && openRequest === this.#openRequest) this.#showDocument(response.document);
    return Boolean(response?.document);
  }

  /** Go to the next of these mentions, or with `step` -1 to the one before. */
  goToMention(mentions, step = 1) {
    const caretOffset = this.#selection?.start ?? -1;
    const index = this.#currentMention ? mentions.findIndex((mention) => isSameTag(mention, this.#currentMention)) : -1;
    const nearest =
      step > 0
        ? (mentions.find(({ start }) => start > caretOffset) ?? mentions[0])
        : (mentions.findLast(({ end }) => end < caretOffset) ?? mentions.at(-1));
    const next = index < 0 ? nearest : mentions.at((index + step) % mentions.length);
    if (!next) return;
    this.textView.moveCaret(next.start);
    this.#syncSelection();
    this.#selectMention(next);
  }

  #selectMention(mention) {
    this.#selectedTag = mention;
    this.#render();
  }

  async #loadListing() {
    const listing = await this.menu.load();
    if (listing) this.card.labels = listing.labels;
    return listing;
  }

  /** Open the head of the queue, and return the listing. */
  async #openNext() {
    const openRequest = this.#openRequest;
    const listing = await this.#loadListing();
    if (openRequest !== this.#openRequest) return null;
    if (listing?.queue.length) await this.open(listing.queue[0].id);
    else this.#showDocument(createEmptyDocument());
    return listing;
  }

  #showDocument(storedDocument) {
    if (this.page.signal.aborted) return;
    this.draft?.save();
    const draft = (this.draft = new Draft(this.page, storedDocument));
    const textView = (this.textView = new EditableText(draft.content.text));
    this.#openRequest = {};
    this.#selection = this.#selectedTag = null;
    sessionStorage.setItem(this.storageKey, storedDocument.id);
    textView.node.oninput = () => {
      const text = textView.readText();
      this.#selection = textView.getSelectedRange();
      this.#selectedTag = null;
      draft.edit(text, this.#selection?.end ?? Infinity);
    };
    draft.addEventListener("change", () => this.#render());
    draft.addEventListener("notice", ({ detail }) => {
      if (draft !== this.draft) return;
      sessionStorage.setItem(this.storageKey, draft.id);
      this.#showNotice(detail, "info");
    });
    draft.addEventListener("outdated", ({ detail }) => {
      if (draft !== this.draft) return;
      const [selection, openRequest] = [textView.getSelectedRange(), this.#openRequest];
      this.#showDocument(detail);
      this.#openRequest = openRequest; // another document may be on its way
      if (selection) this.textView.moveCaret(selection.start);
      this.#showNotice("This text was changed elsewhere. You see it with those changes and your corrections.", "info");
    });
    setChildren(this.#textContainer, textView.node);
    setChildren(this.#notice);
    if (!storedDocument.text) textView.node.focus();
    this.#render();
  }

  async #finishReview() {
    const { draft } = this;
    if (!this.#actionState.isReady || draft.content.reviewed) return;
    await draft.confirmAll();
    const listing = await this.#openNext();
    if (!listing || (listing.waiting && listing.reviewed % TRAINING_REMINDER_INTERVAL)) return;
    const message = listing.waiting
      ? `${listing.reviewed} documents are reviewed. Train on them, and it learns from your corrections.`
      : "Every document is reviewed.";
    this.#showNotice(message, "good", createButton("Go to Training", "", this.page.done, "wb-link"));
  }

  async #discardDocument() {
    const { draft } = this;
    const response = await draft.discard().catch(this.reportError);
    if (!response) return;
    if (draft === this.draft) await this.#openNext();
    const restore = async () => {
      if (!(await postJson("undo_step", this.page, { key: response.key }).catch(this.reportError))) return;
      await this.open(draft.id);
      this.#loadListing();
    };
    if (response.key)
      this.#showNotice("The document was deleted.", "info", createButton("Bring it back", "", restore, "wb-link"));
  }

  #showNotice(text, level, action) {
    const close = createButton("Close", "", () => setChildren(this.#notice), "wb-link");
    setChildren(
      this.#notice,
      Object.assign(createElement("div", `wb-notice wb-${level}`, text, action, close), { role: "status" }),
    );
  }

  #handleUnload(event) {
    this.draft?.save();
    if (!saveState.status.isSaved) event.preventDefault();
  }

  #syncSelection() {
    const selection = this.textView?.getSelectedRange() ?? this.#selection; // it stays while the panel is used
    if (selection?.start === this.#selection?.start && selection?.end === this.#selection?.end) return;
    this.#selection = selection;
    this.#selectMention(null);
  }

  #handleKey(event) {
    event.stopPropagation(); // Streamlit has hotkeys of its own
    if (event.target !== this.textView?.node || event.isComposing) return;
    const { key, shiftKey, altKey } = event;
    const hasControlKey = event.ctrlKey || event.metaKey;
    this.#syncSelection(); // the browser reports a moved caret only later
    if (hasControlKey && key === "Enter")
      event.repeat || (shiftKey ? this.#finishReview() : this.card.primaryAction?.());
    else if (altKey && key === "Enter") this.card.nestAction?.();
    else if (hasControlKey && key === "z" && !shiftKey && this.draft.content.canUndo)
      this.draft.undo().catch(this.reportError);
    else if (altKey && ["ArrowDown", "ArrowUp"].includes(key))
      this.goToMention(this.draft.mentions, key === "ArrowDown" ? 1 : -1);
    else return;
    event.preventDefault();
  }

  #render() {
    const { draft } = this;
    if (!draft) return;
    const { mentions, content } = draft;
    const target = findTarget(draft, mentions, this.#selection, this.#selectedTag);
    const depths = computeNestingDepths(mentions);
    this.#currentMention = target?.mention;
    this.textView.highlightSpans({
      suggested: mentions.filter(({ kb_id }) => kb_id),
      unlisted: mentions.filter(({ kb_id }) => !kb_id),
      inner: mentions.filter((_, index) => depths[index] > 0),
      innermost: mentions.filter((_, index) => depths[index] > 1),
      tied: mentions.filter(isTied),
      checked: mentions.filter(isChecked),
      current: target?.mention ? [target.mention] : [],
    });
    this.card.update(draft, target);
    this.entries.update(draft, mentions);
    this.textView.node.ariaBusy = draft.revisionLag > 0;
    this.textView.node.dataset.behind = draft.revisionLag;
    const errorMessage = saveState.status.errorMessage ?? draft.errorMessage;
    const model =
      draft.round === null ? "Loading the model" : draft.round ? `Model of round ${draft.round}` : "Not trained yet";
    this.#status.textContent = errorMessage ?? `${model} · ${draft.isSaved || !content.text ? "All saved" : "Saving…"}`;
    this.#status.classList.toggle("wb-problem", Boolean(errorMessage));
    this.#renderActions({
      reviewed: content.reviewed,
      canUndo: content.canUndo,
      isReady: draft.round !== null && Boolean(content.text.trim()),
    });
  }

  #renderActions(state) {
    if (JSON.stringify(state) === JSON.stringify(this.#actionState)) return;
    this.#actionState = state;
    const finishButton = createButton("All tags are right", "", () => this.#finishReview(), "wb-primary");
    Object.assign(finishButton, {
      disabled: !state.isReady,
      title: "Confirms every tag, and that no name is missed (Ctrl+Shift+Enter)",
    });
    setChildren(
      this.#actions,
      state.canUndo && createButton("Undo correction", "", () => this.draft.undo().catch(this.reportError), "wb-quiet"),
      createButton("Delete", "", () => this.#discardDocument(), "wb-quiet"),
      state.reviewed ? createButton("Reviewed ✓  Reopen", "", () => this.draft.reopen()) : finishButton,
    );
  }
}
