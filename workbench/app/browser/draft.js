// The model of an open document: re-tagging, autosave, merging, and correction operations.

import { enqueueAnswer, postJson, saveState, waitBeforeRetry, waitUntilSaved } from "./api_client.js";
import { conflicts, hasSameOffsets, MarkedText, subtractMarks } from "./marked_text.js";

const SAVE_DEBOUNCE_MS = 900;
const RELINK_DEBOUNCE_MS = 600; // after typing stops, all mentions are linked again in their new context

/**
 * Fires "change" whenever there is something new to show, "notice" with a message as its `detail`,
 * and "outdated" with the stored document if a colleague has changed the text itself.
 */
export class Draft extends EventTarget {
  names = new Map(); // of entries, by id
  round = null; // of the model that made the tags
  errorMessage = null;
  #types = new Map(); // of entries, by id
  #revision = 0;
  #taggedRevision = -1; // the revision that the tags belong to
  #pendingTagging = null;
  #saveTimer = null;
  #typingTimer = null; // set while the user is typing
  #baseContent; // the content when it was last loaded or saved: the base of the server's merge
  #sentBaseMarks = null; // those of the latest save's base, until its result is loaded
  #pendingRefresh = Promise.resolve();

  constructor(page, storedDocument) {
    super();
    this.page = page;
    this.id = storedDocument.id;
    this.version = storedDocument.version;
    this.content = new MarkedText(storedDocument);
    this.#baseContent = this.content.serialize();
    this.#requestTags();
  }

  /** The number of revisions that the tags lag behind the content. */
  get revisionLag() {
    return this.#revision - this.#taggedRevision;
  }

  get isSaved() {
    return this.#saveTimer === null && saveState.status.isSaved;
  }

  /** The mentions in reading order, outer before inner. Only the model's suggestions have no `verdict`. */
  get mentions() {
    const { marks, tags } = this.content;
    const withModelLink = (mark) => {
      const { kb_id = null, tied } = tags.find((tag) => hasSameOffsets(tag, mark)) ?? {};
      return { ...mark, kb_id, tied };
    };
    return [
      ...marks
        .filter(({ verdict }) => verdict !== "rejected")
        .map((mark) => (mark.verdict === "mention" ? withModelLink(mark) : mark)),
      ...tags.filter((tag) => !marks.some((mark) => conflicts(mark, tag))),
    ].sort((left, right) => left.start - right.start || right.end - left.end);
  }

  getText({ start, end }) {
    return this.content.text.slice(start, end);
  }

  postContent(route, body) {
    return postJson(route, this.page, { id: this.id, ...this.content.serialize(), ...body });
  }

  edit(text, caret) {
    this.content.edit(text, caret);
    clearTimeout(this.#typingTimer);
    this.#typingTimer = setTimeout(() => {
      this.#typingTimer = null;
      this.#revision++;
      this.#requestTags();
    }, RELINK_DEBOUNCE_MS);
    this.#handleChange();
  }

  /** Add a tag. The `overlapping` suggestions become marks, since the new tag would displace them. */
  addTag({ start, end }, label, overlapping = []) {
    const suggested = overlapping.filter(({ verdict }) => !verdict);
    const promoted = suggested.map((mention) => ({
      ...this.#addProvenance(mention, true),
      verdict: "mention",
      kb_id: null,
    }));
    this.#applyCorrection([], [...promoted, { start, end, label, verdict: "mention", kb_id: null }]);
  }

  removeTag(mention) {
    this.#applyCorrection([mention], [{ ...this.#addProvenance(mention, false), verdict: "rejected", kb_id: null }]);
  }

  /** Replace `mentions` with one tag at the given offsets. A single confirmed link is preserved. */
  resizeTags(mentions, { start, end }) {
    const [first] = mentions;
    const verdict = first.verdict === "linked" && mentions.length === 1 ? "linked" : "mention";
    this.#applyCorrection(mentions, [{ ...this.#addProvenance(first, false), start, end, verdict }]);
  }

  /** Link a mention. Before training, a suggestion's label is its entry's type, so that changes too. */
  linkMention(mention, kb_id, type) {
    const isEntryType =
      !this.round && !mention.verdict && kb_id !== mention.kb_id && mention.label === this.#types.get(mention.kb_id);
    const label = isEntryType ? type || this.page.untyped : mention.label;
    this.#applyCorrection([mention], [{ ...this.#createLinkedMark(mention, kb_id), label }]);
  }

  setLabel(mention, label) {
    this.#applyCorrection([mention], [{ verdict: "mention", ...this.#addProvenance(mention, false), label }]);
  }

  /** Confirm every tag, and that there is no other name. */
  async confirmAll() {
    await this.#pendingTagging;
    const unconfirmed = this.mentions.filter(({ verdict }) => !verdict || verdict === "mention");
    this.#applyCorrection(
      unconfirmed,
      unconfirmed.map((mention) => this.#createLinkedMark(mention, mention.kb_id)),
      true,
    );
    this.save();
  }

  reopen() {
    this.#applyCorrection([], [], false);
  }

  /**
   * Add a mention's name to the master list, and link it in all documents. Return the reply, which
   * has `duplicates` if nothing was done. `choice` is {allow_duplicate} or {link_to}.
   */
  async addEntry(mention, choice) {
    const [{ start, end }] = this.content.toCodePoints([mention]);
    const request = { start, end, name: this.getText(mention), label: mention.label, ...choice };
    this.save();
    await waitUntilSaved();
    const response = await postJson("new_entry", this.page, { id: this.id, version: this.version, ...request });
    if (!response.key) return response;
    this.content.addServerStep(response.key);
    await this.refresh(`${response.description}.`);
    return response;
  }

  async undo() {
    const key = this.content.undo();
    if (!key) return this.#handleChange();
    this.#enqueueChanges();
    await waitUntilSaved();
    const { description } = await postJson("undo_step", this.page, { key });
    await this.refresh(`Undone: ${description}.`);
  }

  /** Delete the document, unless it holds changes that the page had not shown. */
  async discard() {
    this.#enqueueChanges();
    if (await this.refresh())
      throw new Error(
        "Not deleted: this document was changed elsewhere. Look at it, and delete it again if you still want to.",
      );
    return postJson("discard", this.page, { id: this.id, version: this.version });
  }

  save() {
    if (this.#enqueueChanges()) this.refresh().catch(() => {}); // the next save refreshes again
  }

  /**
   * Load the server's merged version, and resolve to whether it differed. `notice` is the message to
   * show if the master list has changed.
   */
  refresh(notice) {
    const result = this.#pendingRefresh.then(() => this.#loadMerged(notice));
    this.#pendingRefresh = result.catch(() => {});
    return result;
  }

  /** Queue the unsaved changes, and return whether there were any. */
  #enqueueChanges() {
    if (this.#saveTimer === null) return false;
    clearTimeout(this.#saveTimer);
    this.#saveTimer = null;
    if (!this.version && !this.content.text.trim()) return false;
    const content = this.content.serialize();
    this.version = enqueueAnswer(this.page, {
      type: "document",
      id: this.id,
      base: this.version,
      base_content: this.#baseContent,
      ...content,
    });
    this.#sentBaseMarks = this.#baseContent.marks;
    this.#baseContent = content;
    return true;
  }

  async #loadMerged(notice) {
    await waitUntilSaved();
    const { version } = this;
    const { document, replaced } = version ? await postJson("document", this.page, { id: this.id, version }) : {};
    if (!document) return false;
    if (document.id !== this.id) {
      this.id = document.id;
      this.#emit(
        "notice",
        `A colleague has rewritten this text too. You are now editing your own copy, ${document.id}.`,
      );
    }
    let isChanged = false;
    let overruled = []; // colleagues' marks that the latest save replaced unseen
    // Changes made meanwhile are merged by their own save.
    if (version === this.version && this.#saveTimer === null) {
      const merged = new MarkedText(document);
      if (merged.text !== this.content.text) {
        this.#emit("outdated", document);
        return true;
      }
      if (this.#sentBaseMarks) overruled = subtractMarks(replaced, this.#sentBaseMarks);
      this.content.rememberReplaced(overruled);
      this.#sentBaseMarks = null;
      isChanged = this.content.adoptMarks(merged);
      this.version = document.version;
      this.#baseContent = this.content.serialize();
    }
    if (notice || isChanged || overruled.length) {
      const conflict = overruled.length
        ? " Where they differ, yours holds: see Disagreements, on the History page."
        : "";
      this.#emit("notice", notice ?? `Corrections that were made elsewhere are merged into this document.${conflict}`);
      this.#revision++;
      this.#requestTags();
      this.dispatchEvent(new Event("change"));
    }
    return isChanged;
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #createLinkedMark(mention, kb_id) {
    return { ...this.#addProvenance(mention, kb_id === mention.kb_id), verdict: kb_id ? "linked" : "nil", kb_id };
  }

  /** Record which round suggested `mention`, and whether it was accepted unchanged. */
  #addProvenance({ tied, ...mention }, isUnchanged) {
    if (!mention.verdict) return { ...mention, round: this.round, accepted: isUnchanged };
    return { ...mention, accepted: Boolean(mention.accepted) && isUnchanged };
  }

  #applyCorrection(cleared, added, reviewed) {
    this.content.applyCorrection(cleared, added, reviewed);
    this.#handleChange();
  }

  #handleChange() {
    this.#revision++;
    this.#requestTags();
    this.#scheduleSave();
    this.dispatchEvent(new Event("change"));
  }

  /** Debounce a save. It waits for the previous save, so that copies of the text do not accumulate. */
  #scheduleSave() {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = setTimeout(
      () => (saveState.status.isSaved ? this.save() : this.#scheduleSave()),
      SAVE_DEBOUNCE_MS,
    );
  }

  #requestTags() {
    this.#pendingTagging ??= this.#fetchTagsUntilCurrent().finally(() => (this.#pendingTagging = null));
  }

  /** Fetch tags, one request at a time. Their offsets are transformed by edits made in the meantime. */
  async #fetchTagsUntilCurrent() {
    while (this.revisionLag && !this.page.signal.aborted) {
      const revision = this.#revision;
      const receiveTags = this.content.createTagReceiver();
      try {
        const { round, tags, names, types } = await this.postContent("tags", { hurry: this.#typingTimer !== null });
        receiveTags(tags);
        Object.entries(names).forEach(([id, name]) => this.names.set(id, name));
        Object.entries(types).forEach(([id, type]) => this.#types.set(id, type));
        Object.assign(this, { round, errorMessage: null });
        this.#taggedRevision = revision;
      } catch (error) {
        this.errorMessage = error.message;
      }
      this.dispatchEvent(new Event("change"));
      if (this.errorMessage) await waitBeforeRetry();
    }
  }
}
