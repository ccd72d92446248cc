import type { ReadRange } from "../../database/codec/stored.ts";

/** A block is split beyond this, so that an insert moves few items however many there are. */
const BLOCK_SIZE = 512;

/** Items in the order of their keys. */
export class SortedMap<Item extends { key: string }> {
  /** None is empty. */
  #blocks: Item[][] = [];

  get first(): Item | undefined {
    return this.#blocks[0]?.[0];
  }

  get(key: string): Item | undefined {
    const [block, index] = this.#find(key);
    const item = this.#blocks[block]?.[index];
    return item?.key === key ? item : undefined;
  }

  set(item: Item): void {
    const [block, index] = this.#find(item.key);
    const items = this.#blocks[block] ??= [];
    items.splice(index, items[index]?.key === item.key ? 1 : 0, item);
    if (items.length > BLOCK_SIZE) this.#blocks.splice(block + 1, 0, items.splice(BLOCK_SIZE / 2));
  }

  delete(key: string): void {
    const [block, index] = this.#find(key);
    const items = this.#blocks[block];
    if (items?.[index]?.key !== key) return;
    if (items.length === 1) this.#blocks.splice(block, 1);
    else items.splice(index, 1);
  }

  /** The first `limit` items of the range that `accepts` takes. */
  range({ start, end, limit, reverse }: ReadRange, accepts: (item: Item) => boolean): Item[] {
    const found: Item[] = [];
    const step = reverse ? -1 : 1;
    let [block, index] = this.#find(reverse ? end : start);
    if (reverse) index--;
    for (let items = this.#blocks[block]; items; index = reverse ? items?.length - 1 : 0) {
      for (; index >= 0 && index < items.length; index += step) {
        const item = items[index];
        if (item.key < start || item.key >= end) return found;
        if (accepts(item) && found.push(item) === limit) return found;
      }
      items = this.#blocks[block += step];
    }
    return found;
  }

  /** It shares the items. */
  clone(): SortedMap<Item> {
    const copy = new SortedMap<Item>();
    copy.#blocks = this.#blocks.map((items) => items.slice());
    return copy;
  }

  /** The block and the place in it where `key` is or belongs. */
  #find(key: string): [block: number, index: number] {
    const blocks = this.#blocks;
    const block = firstWhere(blocks.length - 1, (at) => blocks[at].at(-1)!.key >= key);
    const items = blocks[block] ?? [];
    return [block, firstWhere(items.length, (at) => items[at].key >= key)];
  }
}

/** The first index below `length` from which `holds` is true, or else `length`. */
function firstWhere(length: number, holds: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
