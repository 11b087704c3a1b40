// The side panel's list of the entries that a document links to.

import { postJson } from "./api_client.js";
import { createButton, createElement, createSection, createUserText, setChildren } from "./dom.js";

/** Groups a document's mentions by entry. Clicking a row expands that entry's details. */
export class EntryList {
  node = createElement("div", "wb-card wb-entries");
  #expanded = null; // {key, details}
  #signature;
  #timer = null; // a long list is drawn less often, so that it doesn't slow typing

  /** `editor` is the `DocumentEditor`. */
  constructor(page, editor) {
    this.page = page;
    this.editor = editor;
  }

  update(draft, mentions) {
    this.groups = Map.groupBy(mentions, (mention) =>
      mention.kb_id ? `entry ${mention.kb_id}` : `text ${draft.getText(mention)}`,
    );
    const rows = [...this.groups].map(([key, [first, ...others]]) => ({
      key,
      id: first.kb_id,
      name: first.kb_id ? (draft.names.get(first.kb_id) ?? "…") : draft.getText(first),
      isNominal: first.label === this.page.nominal,
      count: others.length + 1,
    }));
    const signature = JSON.stringify(rows);
    if (signature === this.#signature) return;
    this.#signature = signature;
    this.rows = rows;
    this.#timer ??= setTimeout(() => this.#render(), rows.length);
  }

  #render() {
    this.#timer = null;
    const renderSection = (title, rows) =>
      createSection(
        title,
        rows.flatMap((row) => this.#renderRow(row)),
      );
    const emptyState = [
      createElement("p", "wb-eyebrow", "Linked entries"),
      createElement("p", "wb-remark", "The entries that this text names will be listed here."),
    ];
    setChildren(
      this.node,
      ...renderSection(
        "Linked entries",
        this.rows.filter(({ id }) => id),
      ),
      ...renderSection(
        "Not in the master list",
        this.rows.filter(({ id, isNominal }) => !id && !isNominal),
      ),
      ...renderSection(
        "Nominal mentions",
        this.rows.filter(({ id, isNominal }) => !id && isNominal),
      ),
      ...(this.rows.length ? [] : emptyState),
    );
  }

  #renderRow({ key, id, name, count }) {
    const row = createButton(createUserText("wb-entry-name", name), "", () => this.#expandEntry(key, id), "wb-option");
    row.append(createElement("span", "wb-count", `${count}×`));
    return [row, this.#expanded?.key === key && this.#expanded.details];
  }

  async #expandEntry(key, id) {
    this.editor.goToMention(this.groups.get(key) ?? []);
    const entry = id && (await postJson("entry", this.page, { id }).catch(this.editor.reportError));
    if (!entry) return;
    const renderField = (name, ...values) =>
      values.length && createElement("p", "wb-hint", createElement("b", "", name), ...values);
    const details = createElement(
      "div",
      "wb-details",
      ...Object.entries(entry.details).map(([name, value]) => renderField(name, createUserText("", value))),
      entry.aliases.length && renderField("also written", createUserText("", entry.aliases.join("; "))),
      renderField(
        "linked in",
        ...entry.documents.map(({ id, title }) => createButton(title, "", () => this.editor.open(id), "wb-link")),
      ),
    );
    this.#expanded = { key, details };
    this.#render();
  }
}
