import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import { SELECTING, wholeNumber } from "../flags.ts";
import { drawTree, PrefixTree } from "../output/prefix_tree.ts";
import { print, printJson } from "../output/stdout.ts";
import type { Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

export const treeCommand: CommandDefinition<Selection & { depth: number; limit: number }> = {
  usage: "tree <store>",
  about: "show the prefixes and how many keys each has",
  examples: ["./app.db", "valkey://localhost --prefix user: --depth 1"],
  options: [
    new Option("--depth <levels>", "levels below the selected prefix")
      .argParser(wholeNumber).default(2),
    new Option("--limit <prefixes>", "show this many below each prefix, the largest first")
      .argParser(wholeNumber).default(20),
    ...SELECTING,
  ],
  onlyReads: true,
  async run({ json, limits }, { depth, limit, ...selection }, operand: string) {
    using store = storeAt(operand, { limits });
    const outline = store.outline(selection);
    const tree = new PrefixTree(outline.depth + depth);
    for await (const page of outline.pages) for (const parts of page) tree.add(parts);
    const root = tree.largest(store.name, limit);
    if (json) await printJson({ ok: true, ...root });
    else await print(drawTree(root), limits.signal);
    return true;
  },
};
