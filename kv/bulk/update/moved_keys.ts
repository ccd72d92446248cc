import { NameSet } from "../../../core/name_set.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { Selection } from "../read/selection.ts";
import type { EntryUpdate } from "./entry_update.ts";

/**
 * The keys that entries were moved to within the selection, where the scan may yet meet them. They
 * are remembered by name, since the app can give a moved entry a new versionstamp first.
 */
export class MovedKeys {
  readonly #selection: Selection;
  #moved?: NameSet;
  /** The scan can see a move before its commit is answered. */
  readonly #underWay = new Set<Promise<unknown>>();

  constructor(selection: Selection) {
    this.#selection = selection;
  }

  /** Notes the moves among `changes` if `commit` gives true. It rejects only to end the call. */
  watch<Outcome>(changes: EntryUpdate[], commit: Promise<Outcome>): Promise<Outcome> {
    const moves = changes.filter(({ isMove, write }) =>
      isMove && this.#selection.includes(write!.id)
    );
    if (moves.length === 0) return commit;
    const moved = this.#moved ??= new NameSet();
    const noted = commit.then((outcome) => {
      if (outcome === true) moves.forEach(({ write }) => moved.add(fromByteText(write!.id)));
      return outcome;
    }).finally(() => this.#underWay.delete(noted));
    this.#underWay.add(noted);
    return noted;
  }

  /** Those of `entries` that no move brought there. */
  async others<Entry extends { key: Deno.KvKey }>(entries: Entry[]): Promise<Entry[]> {
    const moved = this.#moved;
    if (!moved) return entries;
    await Promise.all(this.#underWay);
    return entries.filter(({ key }) => !moved.has(fromByteText(encodeKey(key))));
  }
}
