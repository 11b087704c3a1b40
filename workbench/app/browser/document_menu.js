// The menu of documents: the review queue, the latest ones, and a search of all.

import { postJson, waitUntilSaved } from "./api_client.js";
import { createButton, createElement, createSection, createUserText, setChildren } from "./dom.js";
import { formatNumber } from "./formatting.js";

/** A dropdown that lists documents and opens the clicked one in `editor`. */
export class DocumentMenu {
  #summary = createElement("summary", "wb-button", "Documents");
  #rows = createElement("div", "wb-options");
  #search = Object.assign(createElement("input", "wb-field"), { type: "search", placeholder: "Search all documents" });
  node = createElement("details", "wb-shelf", this.#summary, createElement("div", "wb-card", this.#search, this.#rows));

  constructor(page, editor) {
    this.page = page;
    this.editor = editor;
    this.#search.oninput = () => this.load();
    this.node.ontoggle = () => {
      this.#search.value = "";
      if (this.node.open) this.load();
    };
    const closeIfOutside = ({ target }) => this.node.contains(target) || (this.node.open = false);
    addEventListener("pointerdown", closeIfOutside, { signal: page.signal });
  }

  /** Fetch, render and return the listing. Returns undefined if the request fails. */
  async load() {
    const query = this.#search.value;
    await waitUntilSaved();
    const listing = await postJson("documents", this.page, { words: query }).catch(this.editor.reportError);
    if (!listing || query !== this.#search.value) return listing;
    const renderSection = (title, rows) =>
      createSection(
        title,
        rows.map((row) => this.#renderRow(row)),
      );
    const queuedIds = new Set(listing.queue.map(({ id }) => id));
    setChildren(
      this.#summary,
      "Documents",
      createElement("span", "wb-count", `${formatNumber(listing.waiting)} to review`),
    );
    setChildren(
      this.#rows,
      ...renderSection("To review, the most instructive first", listing.queue),
      ...renderSection(
        query ? "Found" : "Latest",
        listing.latest.filter(({ id }) => !queuedIds.has(id)),
      ),
      !listing.latest.length &&
        createElement("p", "wb-remark", query ? "No document holds these words." : "No documents yet."),
    );
    return listing;
  }

  #renderRow({ id, title, note }) {
    const openDocument = () => {
      this.node.open = false;
      this.editor.open(id);
    };
    return createButton(
      createElement("span", "", createUserText("wb-entry-name", title), createUserText("wb-facts", note)),
      "",
      openDocument,
      "wb-option",
    );
  }
}
