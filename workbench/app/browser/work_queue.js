// A queue that the server keeps reordering while a person works through it.

const PINNED_COUNT = 3; // the next items are never reordered, so that a key press acts on the item the user saw

/** A list of keyed items with a cursor. */
export class WorkQueue {
  items = [];
  cursor = 0;
  handled = new Set(); // the keys of the items that have been taken

  get current() {
    return this.items[this.cursor];
  }

  refill(newItems) {
    const pinnedItems = this.items.slice(0, this.cursor + PINNED_COUNT);
    const excludedKeys = new Set([...pinnedItems.map(({ key }) => key), ...this.handled]);
    this.items = [...pinnedItems, ...newItems.filter((item) => !excludedKeys.has(item.key))];
  }

  moveCursor(step) {
    this.cursor = Math.max(0, Math.min(this.cursor + step, this.items.length - 1));
  }

  takeCurrent() {
    const [item] = this.items.splice(this.cursor, 1);
    this.handled.add(item.key);
    this.moveCursor(0);
    return item;
  }

  /** Remove and return the items that satisfy `predicate`. */
  takeAll(predicate) {
    const taken = this.items.filter(predicate);
    this.items = this.items.filter((item) => !taken.includes(item));
    taken.forEach(({ key }) => this.handled.add(key));
    this.moveCursor(0);
    return taken;
  }

  restore(item) {
    this.handled.delete(item.key);
    this.items.splice(this.cursor, 0, item);
  }
}
