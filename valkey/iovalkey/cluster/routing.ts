// iovalkey's hasher gives the wrong slot for a key in which an empty {} comes before another }.
import { slotOf, tagFor } from "../../../redis/slot.ts";
import type { Sendable } from "../../commands/sendable.ts";
import type { RoutedCommand } from "../internals.ts";

/** Sets the slot by which a cluster routes `command`. */
export function assignSlot(command: Sendable & RoutedCommand): void {
  // The cursor of CLUSTERSCAN is no key, but is routed as one.
  const key = command.name === "clusterscan" ? command.args[0] as string : command.getKeys?.()[0];
  if (key !== undefined) command.slot ??= slotOf(key);
}

/**
 * A pipeline hashes its commands' keys by itself, so it is shown a plain tag of the same slot for
 * each that it could get wrong. What is sent stays as it is.
 */
export function assignPipelineSlots(command: Sendable & RoutedCommand): void {
  command.getKeys?.().forEach((key, index, keys) => {
    if (key?.includes("{}")) keys[index] = `{${tagFor(key)}}`;
  });
}
