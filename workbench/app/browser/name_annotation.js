// The parts marked in one name, as a part for each of its units: words, or letters of a word.
// A unit's start and end also cover the punctuation marks attached to it; its `core` does not.

const BRACKET_PAIRS = ["()", "[]", "“”", "（）"];

const createUnit = (start, end, part) => ({ start, end, core: { start, end }, part });

/** Whether a span's text holds both this bracket or quote and its partner. */
function isPaired(mark, text) {
  const countOccurrences = (character) => text.split(character).length - 1;
  const pair = BRACKET_PAIRS.find((characters) => characters.includes(mark));
  return pair
    ? countOccurrences(pair[0]) === countOccurrences(pair[1])
    : mark === '"' && countOccurrences(mark) % 2 === 0;
}

/** The editable part assignment of one name. All offsets are code points. */
export class NameAnnotation {
  constructor({ text, words, spans }) {
    this.codePoints = [...text];
    this.initialSpans = spans;
    const boundaries = spans.flatMap(({ start, end }) => [start, end]);
    this.units = words.flatMap(([start, end]) => {
      const innerBoundaries = boundaries.filter((boundary) => start < boundary && boundary < end);
      const includesDot = this.codePoints[end] === "." && !spans.some((span) => span.end === end);
      const offsets = [...new Set([start, ...innerBoundaries, includesDot ? end + 1 : end])];
      return offsets.slice(1).map((offset, index) => createUnit(offsets[index], offset, null));
    });
    for (const span of spans) {
      const spanUnits = this.units.filter((unit) => unit.start < span.end && span.start < unit.end);
      if (!spanUnits.length) continue;
      for (const unit of spanUnits) unit.part = span.label;
      spanUnits[0].startsSpan = true;
      const [first, last, spanText] = [spanUnits[0], spanUnits.at(-1), this.slice(span.start, span.end)];
      const isAttachable = (offset) => this.isFreeMark(offset) && !isPaired(this.codePoints[offset], spanText);
      while (first.start > span.start && isAttachable(first.start - 1)) first.start -= 1;
      while (last.end < span.end && isAttachable(last.end)) last.end += 1;
    }
    this.initialRuns = JSON.stringify(this.getRuns());
  }

  slice(start, end) {
    return this.codePoints.slice(start, end).join("");
  }

  /** Give units a part, or null. They join neighbours that have the same one. */
  assignPart(first, last, part) {
    for (const unit of this.units.slice(first, last + 1)) Object.assign(unit, { part, startsSpan: false });
    if (this.units[last + 1]) this.units[last + 1].startsSpan = false;
  }

  isFreeMark(offset) {
    const isInUnit = this.units.some((unit) => unit.start <= offset && offset < unit.end);
    return !isInUnit && /\S/.test(this.codePoints[offset] ?? "");
  }

  /** The offsets that a unit would have with every mark that touches it attached. */
  findMaxExtent({ start, end }) {
    while (this.isFreeMark(start - 1)) start -= 1;
    while (this.isFreeMark(end)) end += 1;
    return { start, end };
  }

  /** The index of the first unit that the mark at `offset` touches, or -1. */
  findUnitOfMark(offset) {
    const extents = this.units.map((unit) => this.findMaxExtent(unit));
    return extents.findIndex(({ start, end }) => start <= offset && offset < end);
  }

  /** Attach the mark at `offset` to the unit at `index`, or detach it. */
  toggleMark(index, offset) {
    const unit = this.units[index];
    if (offset < unit.core.start) unit.start = offset < unit.start ? offset : offset + 1;
    else unit.end = offset < unit.end ? offset : offset + 1;
  }

  /** Step through the combinations of attached marks: trailing ones first, then leading ones. */
  cycleMarks(index) {
    const unit = this.units[index];
    const extent = this.findMaxExtent(unit);
    if (unit.end < extent.end) unit.end += 1;
    else {
      unit.end = unit.core.end;
      unit.start = unit.start > extent.start ? unit.start - 1 : unit.core.start;
    }
  }

  splitIntoLetters(index) {
    const unit = this.units[index];
    let end = unit.start;
    const letters = [...new Intl.Segmenter().segment(this.slice(unit.start, unit.end))].map(({ segment }) =>
      createUnit(end, (end += [...segment].length), unit.part),
    );
    letters[0].startsSpan = unit.startsSpan;
    this.units.splice(index, 1, ...letters);
  }

  /** Return one span for each maximal run of units with the same part. */
  getRuns() {
    const runs = [];
    this.units.forEach(({ start, end, part, startsSpan: opens }, index) => {
      if (!part) return;
      if (opens || this.units[index - 1]?.part !== part) runs.push({ start, end, label: part });
      else runs.at(-1).end = end;
    });
    return runs;
  }

  get isChanged() {
    return JSON.stringify(this.getRuns()) !== this.initialRuns;
  }

  /** Return the spans to save. An unedited span keeps its offsets; a new one gets balanced brackets. */
  getSpans() {
    if (!this.isChanged) return this.initialSpans;
    let minStart = 0;
    return this.getRuns().map((run) => {
      const coversRun = (span) => span.start <= run.start && run.end <= span.end;
      const initialSpan = this.initialRuns.includes(JSON.stringify(run)) && this.initialSpans.find(coversRun);
      let { start, end } = initialSpan || run;
      for (const [open, close] of initialSpan ? [] : BRACKET_PAIRS) {
        const text = this.slice(start, end);
        const unclosedCount = text.split(open).length - text.split(close).length;
        if (unclosedCount > 0 && this.codePoints[end] === close && this.isFreeMark(end)) end += 1;
        if (unclosedCount < 0 && this.codePoints[start - 1] === open && this.isFreeMark(start - 1)) start -= 1;
      }
      start = Math.max(start, minStart);
      minStart = end;
      return { start, end, label: run.label };
    });
  }
}
