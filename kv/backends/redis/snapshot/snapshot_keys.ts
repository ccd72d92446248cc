import type { Layout } from "../layout.ts";

/** The two keys of a snapshot. It must agree with `snapshotKeys` in lua/save_messages.ts. */
export function snapshotKeys({ stem }: Layout, id: string): string[] {
  return ["changed", "records"].map((part) => `${stem}snapshot:${id}:${part}`);
}
