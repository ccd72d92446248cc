import { scanPortable } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { Snapshot } from "../../database/reader.ts";
import { covered, pairSpans } from "../compare/pairs.ts";
import type { Mirror } from "./mirror.ts";

/** A source that a mirror should not trust. Trying again does not help. */
export class SuspectSource extends Error {}

/** Mirrors everything that is selected in `source`. */
export async function mirrorStore(
  source: Snapshot,
  mirror: Mirror,
  selection: Selection,
  allowEmpty = false,
): Promise<void> {
  const { store, operation } = mirror;
  const spans = scanPortable(source, operation, selection.pieces);
  await mirror.write(covered(pairSpans(spans, store, operation), source));
  await source.verify();
  if (!allowEmpty && mirror.sourceEntries + operation.errors.length === 0) throw emptySource();
  await mirror.deleteRest(selection, source.covers);
}

export function emptySource(): Error {
  return new SuspectSource("Nothing in the source is selected; set allowEmpty if that is intended");
}
