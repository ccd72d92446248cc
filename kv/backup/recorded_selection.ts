// Which keys a backup holds. It never changes, so a key that a point lacks was not in the source.
import { Buffer } from "node:buffer";
import { EVERYTHING, Selection } from "../bulk/read/selection.ts";
import type { KvSelector, KvSelectors } from "../bulk/read/selector.ts";
import { fromByteText, toByteText } from "../database/codec/byte_text.ts";
import { decodeKey } from "../database/codec/decode_key.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import type { BackupFile, BackupSettings } from "./backup_file.ts";

type Stored = BackupSettings["selection"];

/** Nothing before the first point. */
export function recordedSelection(file: BackupFile): Selection | undefined {
  const stored = file.setting("selection");
  return stored && toSelection(stored);
}

/** The file's selection, or for a new file the one that is given. Another one is an error. */
export function selectionToRecord(
  file: BackupFile,
  { selector, exclude }: { selector?: KvSelectors; exclude?: KvSelectors },
): { stored: Stored; selection: Selection } {
  const known = file.setting("selection");
  const toHex = (key: Deno.KvKey) => Buffer.from(fromByteText(encodeKey(key))).toString("hex");
  const stored = {
    selector: !selector && known ? known.selector : mapKeys(selector ?? EVERYTHING, toHex),
    exclude: !exclude && known ? known.exclude : mapKeys(exclude ?? [], toHex),
  };
  if (known && signatureOf(known) !== signatureOf(stored)) {
    throw new Error(
      `${file.path} records another selection of keys. Name none to go on with that one, or ` +
        "begin a new file",
    );
  }
  return { stored, selection: toSelection(stored) };
}

/** The same for selectors that match the same keys, in whatever order they are given. */
function signatureOf(stored: Stored): string {
  const { ranges, pattern } = toSelection(stored);
  return JSON.stringify([ranges, pattern && stored.selector]);
}

function toSelection({ selector, exclude }: Stored): Selection {
  const fromHex = (hex: string) => decodeKey(toByteText(Buffer.from(hex, "hex")));
  const [wanted, unwanted] = [selector, exclude].map((list) => mapKeys(list, fromHex));
  return new Selection(wanted as KvSelector[], unwanted as KvSelector[]);
}

/** Every field of a selector is a key, except `inclusive`. */
function mapKeys<Key>(selectors: object, convert: (key: Key) => unknown): object[] {
  return [selectors].flat().map((selector) =>
    Object.fromEntries(
      Object.entries(selector).filter(([, value]) => value !== undefined)
        .map(([name, value]) => [name, name === "inclusive" ? value : convert(value)]),
    )
  );
}
