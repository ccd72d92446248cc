import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import { AT, SELECTION_FLAGS, wholeNumber } from "../flags.ts";
import { keyInJson } from "../keys.ts";
import { drawTree } from "../output/prefix_tree.ts";
import { print, printJson } from "../output/stdout.ts";
import type { Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

export const treeCommand: CommandDefinition<
  Selection & { depth: number; limit: number; sizes?: boolean }
> = {
  usage: "tree <store>",
  about: "show the prefixes and how many keys or bytes each has",
  examples: ["./app.db --sizes", "valkey://localhost --prefix user: --depth 1"],
  options: [
    new Option("--depth <levels>", "levels below the selected prefix")
      .argParser(wholeNumber).default(2),
    new Option("--limit <prefixes>", "show this many below each prefix, the largest first")
      .argParser(wholeNumber).default(20),
    new Option("--sizes", "on Deno KV, also the bytes under each, and the largest entries"),
    AT,
    ...SELECTION_FLAGS,
  ],
  onlyReads: true,
  async run(session, { depth, limit, sizes, ...selection }, operand: string) {
    const { json, limits } = session;
    using store = storeAt(operand, session);
    const root = await store.tree(selection, { depth, limit, sizes });
    const largest = root.largest?.map(({ key, bytes }) => ({ key: keyInJson(key), bytes }));
    if (json) await printJson({ ok: true, ...root, largest });
    else await print(drawTree(root), limits.signal);
    return true;
  },
};
