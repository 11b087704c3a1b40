// The editable text. Tags are CSS highlights, not DOM nodes, so the browser's caret, undo and
// right-to-left layout keep working.

import { createElement } from "./dom.js";

const VIEWPORT_MARGIN = 400; // characters beyond the viewport that are highlighted too

/** A contenteditable element that converts between DOM positions and UTF-16 text offsets. */
export class EditableText {
  #textNodes = []; // each text node, with its offset in the text
  #nodeOffsets = new Map(); // the offset of every node
  #styles = {};
  #visibleRange = null; // with the text's length at the time of measuring

  constructor(text) {
    this.node = createElement("div", "wb-sheet", text);
    Object.assign(this.node, { contentEditable: "plaintext-only", spellcheck: false, role: "textbox" });
    Object.assign(this.node, { ariaMultiLine: "true", ariaLabel: "The document's text" });
    this.node.dataset.placeholder = "Type or paste a text. Names are tagged as you write.";
    this.readText();
    const updateHighlights = () => {
      this.#visibleRange = null;
      if (this.node.isConnected) this.highlightSpans(this.#styles);
    };
    this.node.onscroll = updateHighlights;
    new ResizeObserver(updateHighlights).observe(this.node);
  }

  /** Return the text. A browser may break lines with <br> or <div> as well as with "\n". */
  readText() {
    let text = "";
    this.#textNodes = [];
    this.#nodeOffsets = new Map([[this.node, 0]]);
    const walker = document.createTreeWalker(this.node);
    for (let node; (node = walker.nextNode());) {
      const previous = node.previousSibling;
      if (previous && [node, previous].some(isBlock) && previous.nodeName !== "BR") text += "\n";
      this.#nodeOffsets.set(node, text.length);
      if (node.nodeName === "BR" && node.nextSibling) text += "\n";
      if (node.nodeType === Node.TEXT_NODE) {
        this.#textNodes.push({ node, start: text.length });
        text += node.data;
      }
    }
    this.length = text.length;
    return text;
  }

  /** Return the selected offsets, or null if the selection is outside this element. */
  getSelectedRange() {
    const selection = getSelection();
    const range = selection.rangeCount && selection.getRangeAt(0);
    if (!range || !this.node.contains(range.commonAncestorContainer)) return null;
    return {
      start: this.#toTextOffset(range.startContainer, range.startOffset),
      end: this.#toTextOffset(range.endContainer, range.endOffset),
    };
  }

  /** Put the caret at an offset, and scroll there. */
  moveCaret(offset) {
    this.node.focus({ preventScroll: true });
    if (!this.#textNodes.length) return;
    getSelection().collapse(...this.#toDomPosition(offset));
    const [caret, viewport] = [getSelection().getRangeAt(0), this.node].map((target) => target.getBoundingClientRect());
    if (caret.height && (caret.top < viewport.top || caret.bottom > viewport.bottom)) {
      this.node.scrollTop += caret.top - viewport.top - viewport.height / 3;
    }
  }

  /** Highlight spans, given by style name. Later styles lie on top. Spans far from the viewport are skipped. */
  highlightSpans(styles) {
    this.#styles = styles;
    if (!this.#visibleRange || Math.abs(this.#visibleRange.length - this.length) > VIEWPORT_MARGIN / 2)
      this.#visibleRange = this.#measureVisibleRange();
    const isNearViewport = ({ start, end }) =>
      end > this.#visibleRange.start - VIEWPORT_MARGIN && start < this.#visibleRange.end + VIEWPORT_MARGIN;
    for (const [style, spans] of Object.entries(styles)) {
      const ranges = spans.filter(isNearViewport).map(({ start, end }) => {
        const [startContainer, startOffset] = this.#toDomPosition(start);
        const [endContainer, endOffset] = this.#toDomPosition(end);
        return new StaticRange({ startContainer, startOffset, endContainer, endOffset });
      });
      CSS.highlights.set(`wb-${style}`, new Highlight(...ranges));
    }
  }

  #measureVisibleRange() {
    const { top, bottom, height } = this.node.getBoundingClientRect();
    return {
      start: this.#findOffsetAt(top - height / 2),
      end: this.#findOffsetAt(bottom + height / 2),
      length: this.length,
    };
  }

  /** Return the approximate text offset at the viewport coordinate `y`, by binary search. */
  #findOffsetAt(y) {
    let [low, high] = [0, this.length];
    const probe = new Range();
    while (high - low > VIEWPORT_MARGIN / 4) {
      const middle = (low + high) >> 1;
      probe.setStart(...this.#toDomPosition(middle));
      probe.setEnd(...this.#toDomPosition(middle + 8));
      if (probe.getBoundingClientRect().top < y) low = middle;
      else high = middle;
    }
    return low;
  }

  #toDomPosition(offset) {
    const { node, start } = this.#textNodes.findLast((textNode) => textNode.start <= offset) ?? this.#textNodes[0];
    return [node, Math.max(0, Math.min(offset - start, node.length))];
  }

  #toTextOffset(node, index) {
    if (node.nodeType === Node.TEXT_NODE) return this.#nodeOffsets.get(node) + index;
    if (index < node.childNodes.length) return this.#nodeOffsets.get(node.childNodes[index]);
    const last = node.lastChild;
    return last ? this.#toTextOffset(last, last.length ?? last.childNodes.length) : this.#nodeOffsets.get(node);
  }
}

const isBlock = (node) => node.nodeName === "DIV";
