// Edits the parts of one name with mouse and keyboard. The name stays one line of ordinary text,
// so right-to-left words keep their order however they are marked.

import { applyPartColor, createButton, createElement, setChildren } from "./dom.js";
import { NameAnnotation } from "./name_annotation.js";

const LONG_NAME_LENGTH = 60; // a longer name gets a smaller font, to keep the buttons in view

/** The error message for a label without spans. */
export const NO_PART_MESSAGE = "Give at least one word a part, or press X if this is not a name.";

/** The view and keyboard controller of a `NameAnnotation`. Insert `view`, then call `load(name)`. */
export class NameEditor {
  constructor({ parts, signal }) {
    this.parts = parts;
    this.line = createElement("div", "wb-line");
    this.line.dir = "auto";
    const choices = parts.map((part, index) => {
      const choice = createButton(part.name, index < 9 && `${index + 1}`, () => this.assignPart(part.name));
      choice.classList.add("wb-choice");
      choice.title = part.description;
      return applyPartColor(choice, parts, part.name);
    });
    const palette = createElement("div", "wb-row", ...choices);
    palette.append(createButton("no part", "0", () => this.assignPart(null)));
    this.view = createElement("div", "wb-editor", this.line, palette);
    addEventListener("mouseup", () => (this.isDragging = false), { signal });
  }

  load(name) {
    this.annotation = new NameAnnotation(name);
    this.line.classList.toggle("wb-long", name.text.length > LONG_NAME_LENGTH);
    this.anchor = this.cursor = 0;
    this.render();
  }

  get range() {
    return [Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor)];
  }

  handleKey({ key, code, shiftKey, ctrlKey, metaKey }) {
    const { units } = this.annotation;
    if (!units.length) return false;
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(code)?.[1];
    const rightStep = this.line.matches(":dir(rtl)") ? -1 : 1;
    if (key === "ArrowRight") this.moveTo(this.cursor + rightStep, shiftKey);
    else if (key === "ArrowLeft") this.moveTo(this.cursor - rightStep, shiftKey);
    else if (key === "Home") this.moveTo(0, shiftKey);
    else if (key === "End") this.moveTo(units.length, shiftKey);
    else if (key === "ArrowDown" || key === "ArrowUp") this.cyclePart(key === "ArrowDown" ? 1 : -1);
    else if (key === "/") this.splitIntoLetters();
    else if (digit === "0" || key === "Delete" || key === "Backspace") this.assignPart(null);
    else if (digit && this.parts[digit - 1]) this.assignPart(this.parts[digit - 1].name);
    else if (key === "a" && (ctrlKey || metaKey)) {
      this.anchor = 0;
      this.moveTo(units.length, true);
    } else if (key.toLowerCase() === "m") {
      this.annotation.cycleMarks(this.cursor);
      this.render();
    } else if (key.toLowerCase() === "b") {
      units[this.range[0]].startsSpan = !units[this.range[0]].startsSpan;
      this.render();
    } else return false;
    return true;
  }

  moveTo(index, extend = false) {
    this.cursor = Math.max(0, Math.min(index, this.annotation.units.length - 1));
    if (!extend) this.anchor = this.cursor;
    this.showSelection();
  }

  assignPart(part) {
    this.annotation.assignPart(...this.range, part);
    this.moveTo(this.range[1] + 1);
    this.render();
  }

  cyclePart(step) {
    const choices = [null, ...this.parts.map((part) => part.name)];
    const index = choices.indexOf(this.annotation.units[this.cursor].part);
    this.annotation.assignPart(...this.range, choices.at((index + step) % choices.length));
    this.render();
  }

  splitIntoLetters() {
    this.annotation.splitIntoLetters(this.cursor);
    this.anchor = this.cursor;
    this.render();
  }

  render() {
    const { annotation } = this;
    const runs = annotation.getRuns();
    let offset = 0;
    let container = this.line;
    setChildren(this.line);
    this.wordViews = annotation.units.map((unit, index) => {
      const run = runs.find(({ start }) => start === unit.start);
      if (run || !unit.part) container = this.line;
      container.append(...this.renderGap(offset, unit.start));
      if (run) {
        container = applyPartColor(createElement("span", "wb-run"), this.parts, run.label);
        this.line.append(container);
      }
      offset = unit.end;
      const word = container.appendChild(this.renderWord(unit, index));
      if (run) word.append(createElement("span", "wb-caption", run.label));
      return word;
    });
    this.line.append(...this.renderGap(offset, annotation.codePoints.length));
    this.showSelection();
    this.staggerCaptions();
  }

  /** The text from `start` to `end`, with each mark that touches a word as a toggle. */
  renderGap(start, end) {
    return this.annotation.codePoints.slice(start, end).map((character, position) => {
      const index = character.trim() ? this.annotation.findUnitOfMark(start + position) : -1;
      if (index < 0) return character;
      const mark = createElement("span", "wb-mark", character);
      mark.title = "Click to include this mark in the word's part, or to leave it out";
      mark.onclick = () => {
        this.annotation.toggleMark(index, start + position);
        this.moveTo(index);
        this.render();
      };
      return mark;
    });
  }

  renderWord({ start, end, core }, index) {
    const text = this.annotation.slice(core.start, core.end);
    const word = createElement(
      "span",
      "wb-word",
      ...this.renderGap(start, core.start),
      text,
      ...this.renderGap(core.end, end),
    );
    word.onmousedown = (event) => {
      event.preventDefault();
      this.line.closest("[tabindex]").focus({ preventScroll: true });
      this.isDragging = true;
      this.moveTo(index, event.shiftKey);
    };
    word.onmouseenter = () => this.isDragging && this.moveTo(index, true);
    word.ondblclick = () => this.splitIntoLetters();
    return word;
  }

  showSelection() {
    const [first, last] = this.range;
    this.wordViews.forEach((word, index) => word.classList.toggle("wb-chosen", first <= index && index <= last));
  }

  staggerCaptions() {
    let previous = null;
    for (const caption of this.line.querySelectorAll(".wb-caption")) {
      const box = caption.getBoundingClientRect();
      const collides = previous?.top === box.top && box.left < previous.right + 4 && previous.left < box.right + 4;
      if (collides) caption.classList.add("wb-lower");
      else previous = box;
    }
  }
}
