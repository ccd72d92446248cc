import { InvalidArgumentError, Option } from "commander";
import type { FieldPath } from "../../kv/search/field_path.ts";
import type { CommandDefinition } from "../command.ts";
import type { ConfirmFlags } from "../confirm.ts";
import { fieldPaths, SELECTION_FLAGS, WRITE_FLAGS } from "../flags.ts";
import { parseKeyTemplate } from "../keys.ts";
import { previewMirror } from "../mirror_output.ts";
import { openExport } from "../open_export.ts";
import { reportVerified, reverseDiff } from "../output/differences.ts";
import { reportResult } from "../output/report.ts";
import type { Selection, WriteFlags } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

type Flags = Selection & WriteFlags & ConfirmFlags & {
  verify?: boolean;
  key?: string;
  path?: FieldPath;
};

export const importCommand: CommandDefinition<Flags> = {
  usage: "import <store> <file>",
  about: "restore an export, or load plain JSON; either may be gzipped, and the file - is stdin",
  examples: [
    "./new.db nightly.ndjson.gz --verify",
    `./app.db nightly.ndjson.gz --only '["tenants","acme"]' --overwrite`,
    `./app.db users.json --key '["users","{id}"]'`,
    `./app.db blog.json --path posts --key '["posts","{id}"]'`,
    "valkey://localhost users.json --key 'user:{id}'",
  ],
  options: [
    new Option("--key <template>", "store each JSON record under this key; {name} is its field"),
    new Option("--path <path>", "load the array at this place in the JSON, as in data.posts")
      .argParser((text) => {
        const [path, another] = fieldPaths(text);
        if (another) throw new InvalidArgumentError("It names one array.");
        return path;
      }),
    ...WRITE_FLAGS,
    new Option("--allow-empty", "accept a backup that is empty, or of which nothing is selected"),
    ...SELECTION_FLAGS,
  ],
  async run(session, flags, operand: string, path: string) {
    const { verify, yes, dryRun, key, path: arrayAt, ...rest } = flags;
    const { overwrite, mirror, expireIn, allowEmpty, ...selection } = rest;
    const template = key === undefined ? undefined : parseKeyTemplate(key);
    // A mirror of an empty export of one prefix must not delete everything.
    const needsContent = mirror && allowEmpty && Object.keys(selection).length === 0;
    const open = () => openExport(path, { key: template, arrayAt, needsContent });
    const { json } = session;
    using store = storeAt(operand, { ...session, ifMissing: dryRun ? "empty" : "create" });
    let input = await open();
    const isPipe = path === "-" || !(await Deno.stat(path)).isFile;
    if (verify && isPipe) {
      throw new UsageError("--verify reads the export twice, so it needs a file and not a pipe");
    }
    const writeFlags = { overwrite, mirror, expireIn, allowEmpty };
    if (mirror && (dryRun || !yes)) {
      if (isPipe && !dryRun) {
        throw new UsageError("A pipe cannot be read twice to ask first: add --yes, or --dry-run");
      }
      // Nothing is created before the user has agreed.
      using existing = storeAt(operand, { ...session, ifMissing: "empty" });
      const outcome = await previewMirror(
        session,
        { yes, dryRun },
        { destination: store.name, verb: "imported" },
        (onDelete) => existing.import(input, selection, { ...writeFlags, dryRun: true, onDelete }),
      );
      if (outcome !== undefined) return outcome;
      input = await open();
    }
    const result = await store.import(input, selection, { ...writeFlags, dryRun });
    if (!verify) return await reportResult(result, "imported", { json, dryRun });
    async function* compare() {
      const wasSelected = store.selectedBy(input);
      for await (const difference of reverseDiff(store.diff(await open(), selection))) {
        if (difference.kind !== "extra" || wasSelected(difference.key)) yield difference;
      }
    }
    return await reportVerified(session, result, "imported", compare);
  },
};
