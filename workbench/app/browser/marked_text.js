// A text with the user's marks and the model's tags, whose offsets are updated on each edit.
// Offsets in this module are UTF-16 units of the displayed text, where CRLF is LF. The server's are
// code points of the stored text.

const MAX_DELETIONS = 200;
// Two characters of one word. In these scripts, a name's neighbour follows it without a space.
const WORD_CHARACTER = String.raw`[[\p{L}\p{M}\p{N}]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Hang}\p{scx=Thai}\p{scx=Laoo}\p{scx=Khmr}\p{scx=Mymr}]]`;
const INSIDE_WORD = new RegExp(`(?<=${WORD_CHARACTER})${WORD_CHARACTER}`, "vy");

/** Whether two spans share a character. */
export const overlaps = (left, right) => left.start < right.end && right.start < left.end;
/** Whether two spans have equal offsets. */
export const hasSameOffsets = (left, right) => left.start === right.start && left.end === right.end;
/** Whether two spans have equal offsets and labels. */
export const isSameTag = (left, right) => hasSameOffsets(left, right) && left.label === right.label;
/** Whether `inner` lies within `outer` and is shorter. */
export const strictlyContains = (outer, inner) =>
  outer.start <= inner.start && inner.end <= outer.end && !hasSameOffsets(outer, inner);
/** Whether two spans overlap and neither strictly contains the other. */
export const conflicts = (left, right) =>
  overlaps(left, right) && !strictlyContains(left, right) && !strictlyContains(right, left);
const isSameMark = (left, right) =>
  isSameTag(left, right) && left.verdict === right.verdict && (left.verdict !== "linked" || left.kb_id === right.kb_id);
/** The marks of `marks` that `others` lacks. */
export const subtractMarks = (marks, others) => {
  const byStart = Map.groupBy(others, ({ start }) => start);
  return marks.filter((mark) => !byStart.get(mark.start)?.some((other) => isSameMark(mark, other)));
};
const shiftSpan = (span, delta) => ({ ...span, start: span.start + delta, end: span.end + delta });
const convertOffsets = (spans, offsetMap) =>
  spans.map((span) => ({ ...span, start: offsetMap[span.start], end: offsetMap[span.end] }));

/** A document's text, marks and tags, with an undo stack of corrections. */
export class MarkedText {
  tags = []; // the model's latest output, including the marked mentions
  #crlfSpans = []; // where a line break is stored as CRLF
  #deletions = []; // marks whose words were deleted, in case those come back
  #pendingTransforms = []; // one for each edit since the last request for tags
  #suspendedMarks = []; // marks that typing made part of a longer word, until they are whole words again
  #undoStack = []; // the marks that each correction removed and added

  constructor({ text, marks, reviewed }) {
    this.text = text.replaceAll("\r\n", "\n");
    this.#crlfSpans = [...text.matchAll(/\r\n/g)].map(({ index }, precedingCount) => ({
      start: index - precedingCount,
      end: index - precedingCount + 1,
    }));
    this.marks = convertOffsets(marks, this.#buildOffsetMap());
    this.reviewed = reviewed;
  }

  /** Return the document in the server's format. */
  serialize() {
    const splitOffsets = [0, ...this.#crlfSpans.map(({ start }) => start)];
    const text = splitOffsets.map((offset, index) => this.text.slice(offset, splitOffsets[index + 1])).join("\r");
    return { text: text.toWellFormed(), marks: this.toCodePoints(this.marks), reviewed: this.reviewed };
  }

  /** Return `spans` with the server's code point offsets. */
  toCodePoints(spans) {
    const codePointOffsets = new Int32Array(this.text.length + 1);
    const offsetMap = this.#buildOffsetMap();
    for (let point = offsetMap.length - 1; point >= 0; point--) codePointOffsets[offsetMap[point]] = point;
    return convertOffsets(spans, codePointOffsets);
  }

  /** Return a callback that stores tags for the current text, transformed by any later edits. */
  createTagReceiver() {
    const offsetMap = this.#buildOffsetMap();
    const transforms = (this.#pendingTransforms = []);
    return (tags) =>
      (this.tags = transforms.reduce(
        (spans, transformSpan) => spans.flatMap(transformSpan),
        convertOffsets(tags, offsetMap),
      ));
  }

  /** Return the displayed offset of each stored code point, and of the end of the text. */
  #buildOffsetMap() {
    const crlfOffsets = new Set(this.#crlfSpans.map(({ start }) => start));
    const offsetMap = [];
    for (let unit = 0; unit < this.text.length; unit += this.text.codePointAt(unit) > 0xffff ? 2 : 1) {
      if (crlfOffsets.has(unit)) offsetMap.push(unit);
      offsetMap.push(unit);
    }
    offsetMap.push(this.text.length);
    return offsetMap;
  }

  /** Update all offsets for an edit that produced `text` and left the caret at `caret`. */
  edit(text, caret) {
    if (text === this.text) return;
    const { start, end, inserted } = diffTexts(this.text, text, caret);
    const lengthDelta = inserted.length - (end - start);
    const transformSpan = (span) => {
      if (span.end <= start) return [span];
      if (span.start >= end) return [shiftSpan(span, lengthDelta)];
      return span.start < start && end < span.end ? [{ ...span, end: span.end + lengthDelta }] : [];
    };
    const oldText = this.text;
    const isInsideWordNow = (oldOffset, newOffset) =>
      isInsideWord(text, newOffset) && !isInsideWord(oldText, oldOffset);
    const transformWholeWords = (span) =>
      transformSpan(span).filter(
        (transformed) => !isInsideWordNow(span.start, transformed.start) && !isInsideWordNow(span.end, transformed.end),
      );
    const dropped = this.marks.filter((mark) => !transformSpan(mark).length);
    if (dropped.length)
      this.#deletions = [{ text: this.text, start, end, dropped }, ...this.#deletions.slice(0, MAX_DELETIONS)];
    this.#suspendedMarks = [
      ...this.#suspendedMarks,
      ...this.marks.filter((mark) => !transformWholeWords(mark).length),
    ].flatMap(transformSpan);
    this.marks = this.marks.flatMap(transformWholeWords);
    this.tags = this.tags.flatMap(transformWholeWords);
    this.#crlfSpans = this.#crlfSpans.flatMap(transformSpan);
    this.#pendingTransforms.push(transformWholeWords);
    this.text = text;
    this.reviewed = false;
    this.#recoverDeletedMarks(start, inserted);
    const wholeWordMarks = this.#suspendedMarks.filter(
      (mark) => !isInsideWord(text, mark.start) && !isInsideWord(text, mark.end),
    );
    this.#suspendedMarks = this.#suspendedMarks.filter((mark) => !wholeWordMarks.includes(mark));
    this.#restoreMarks(wholeWordMarks);
  }

  /** Add those of `marks` that conflict with no current mark. */
  #restoreMarks(marks) {
    this.marks = [...this.marks, ...marks.filter((mark) => !this.marks.some((other) => conflicts(mark, other)))];
  }

  /** Restore the marks of deleted text that an undo or a paste has reinserted. */
  #recoverDeletedMarks(insertOffset, inserted) {
    for (const { text, start, end, dropped } of this.#deletions) {
      const deletedText = text.slice(start, end);
      const isPasted = deletedText.trim() && deletedText.trim() === inserted.trim();
      const delta =
        insertOffset + inserted.indexOf(deletedText.trim()) - start - deletedText.indexOf(deletedText.trim());
      const containedMarks = dropped.filter((mark) => start <= mark.start && mark.end <= end);
      const recoveredMarks =
        text === this.text ? dropped : isPasted ? containedMarks.map((mark) => shiftSpan(mark, delta)) : [];
      const inRangeMarks = recoveredMarks.filter((mark) => mark.end <= this.text.length);
      if (text === this.text) this.#restoreMarks(inRangeMarks);
      else this.#suspendedMarks.push(...inRangeMarks); // the paste may have joined them to another word
    }
  }

  /** Replace the tags `cleared` with the marks `added`, as one undo step. */
  applyCorrection(cleared, added, reviewed = this.reviewed) {
    const oldMarks = this.marks;
    const isCleared = (mark) => cleared.some((other) => isSameTag(mark, other));
    const isContradicted = (mark) => mark.verdict === "rejected" && added.some((other) => conflicts(mark, other));
    const remainingMarks = this.marks.filter((mark) => !isCleared(mark) && !isContradicted(mark));
    // Words that keep a tag of another type are still a name.
    const isRedundant = (mark) =>
      mark.verdict === "rejected" && remainingMarks.some((other) => hasSameOffsets(mark, other));
    this.marks = [...remainingMarks, ...added.filter((mark) => !isRedundant(mark))];
    this.tags = this.tags.filter((tag) => !cleared.some((other) => hasSameOffsets(tag, other)));
    const step = { removed: subtractMarks(oldMarks, this.marks), added: subtractMarks(this.marks, oldMarks) };
    this.#undoStack.push({ ...step, text: this.text, reviewed: reviewed === this.reviewed ? null : this.reviewed });
    this.reviewed = reviewed;
  }

  /** Record a step that the server made, and that `undo` only returns the `key` of. */
  addServerStep(key) {
    this.#undoStack.push({ removed: [], added: [], text: this.text, reviewed: null, key });
  }

  /** Take the marks of `merged`, which has the same text, and return whether they differ. */
  adoptMarks(merged) {
    const differs =
      merged.reviewed !== this.reviewed ||
      merged.marks.length !== this.marks.length ||
      subtractMarks(merged.marks, this.marks).length > 0;
    if (differs) Object.assign(this, { marks: merged.marks, reviewed: merged.reviewed });
    return differs;
  }

  /** Have `undo` restore these marks of colleagues, which corrections here replaced unseen. */
  rememberReplaced(storedMarks) {
    for (const mark of convertOffsets(storedMarks, this.#buildOffsetMap())) {
      const step = this.#undoStack.findLast(
        ({ text, added }) => text === this.text && added.some((other) => overlaps(mark, other)),
      );
      if (step) step.removed = [mark, ...step.removed.filter((other) => !conflicts(mark, other))];
    }
  }

  /** Whether the latest thing done was a correction, not typing. */
  get canUndo() {
    return this.#undoStack.at(-1)?.text === this.text;
  }

  /** Revert the latest correction alone: marks that colleagues made since then stay. */
  undo() {
    const { removed, added, reviewed, key } = this.#undoStack.pop();
    const remainingMarks = subtractMarks(this.marks, added);
    this.marks = [
      ...remainingMarks,
      ...removed.filter((mark) => !remainingMarks.some((other) => isSameTag(mark, other))),
    ];
    this.reviewed = reviewed ?? this.reviewed;
    return key;
  }
}

function isInsideWord(text, offset) {
  INSIDE_WORD.lastIndex = offset;
  return INSIDE_WORD.test(text);
}

function diffTexts(oldText, newText, caret) {
  const minLength = Math.min(oldText.length, newText.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLength && oldText[prefixLength] === newText[prefixLength]) prefixLength++;
  while (prefixLength + suffixLength < minLength && oldText.at(-1 - suffixLength) === newText.at(-1 - suffixLength))
    suffixLength++;
  // Typing "S" before "Siemens" reads like typing it after the first letter. The caret tells.
  while (
    prefixLength &&
    newText.length - suffixLength > caret &&
    oldText.at(-1 - suffixLength) === newText.at(-1 - suffixLength)
  ) {
    prefixLength--;
    suffixLength++;
  }
  return {
    start: prefixLength,
    end: oldText.length - suffixLength,
    inserted: newText.slice(prefixLength, newText.length - suffixLength),
  };
}
