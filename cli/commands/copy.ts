import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import type { ConfirmFlags } from "../confirm.ts";
import { AT, FILTER_FLAGS, SELECTION_FLAGS, WRITE_FLAGS } from "../flags.ts";
import { followOptions, previewMirror } from "../mirror_output.ts";
import { reportVerified } from "../output/differences.ts";
import { reportResult } from "../output/report.ts";
import { KvStore } from "../stores/kv/kv_store.ts";
import { notForRedisKeys, UsageError } from "../usage_error.ts";
import type { Selection, WriteFlags } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

type Flags = Selection & WriteFlags & ConfirmFlags & {
  verify?: boolean;
  follow?: boolean;
  queue?: boolean;
};

export const copyCommand: CommandDefinition<Flags> = {
  usage: "copy <from> <to>",
  about: "copy Deno KV to Deno KV, or among Valkey and Upstash",
  examples: [
    "./app.db kv+valkey://localhost --verify",
    "./app.db kv+valkey://localhost --follow --queue",
    "valkey://localhost upstash://eu1-example.upstash.io --exclude cache:",
  ],
  options: [
    ...WRITE_FLAGS,
    new Option("--follow", "mirror Deno KV until Ctrl-C, and then make a last pass")
      .implies({ mirror: true }).conflicts("dryRun"),
    new Option("--queue", "also carry the messages of Deno KV; run workers on one side only"),
    new Option(
      "--allow-empty",
      "mirror a source of which nothing is selected, or not the one followed before",
    ),
    AT,
    ...SELECTION_FLAGS,
    ...FILTER_FLAGS,
  ],
  async run(session, flags, from: string, to: string) {
    const { verify, follow, queue, yes, dryRun, ...rest } = flags;
    const { overwrite, mirror, expireIn, allowEmpty, ...selection } = rest;
    const { json } = session;
    const copyFlags = { overwrite, mirror, expireIn, allowEmpty, ...queue && { queue } };
    const access = { ...session, tokenVariable: "KVKIT_TO_TOKEN" } as const;
    using source = storeAt(from, { ...session, tokenVariable: "KVKIT_FROM_TOKEN" });
    using destination = storeAt(to, { ...access, ifMissing: dryRun ? "empty" : "create" });
    if ((follow || queue) && !(source instanceof KvStore)) {
      throw notForRedisKeys(`${follow ? "--follow" : "--queue"} is for Deno KV`);
    }
    if (mirror && (selection.where || selection.contains)) {
      throw new UsageError(
        "A condition cannot go with --mirror or --follow, which would delete what does not match",
      );
    }
    if (mirror) {
      // Nothing is created before the user has agreed.
      using existing = storeAt(to, { ...access, ifMissing: "empty" });
      const outcome = await previewMirror(
        session,
        { yes, dryRun },
        { destination: destination.name, verb: "copied" },
        (onDelete) => source.copyTo(existing, selection, { ...copyFlags, dryRun: true, onDelete }),
      );
      if (outcome !== undefined) return outcome;
    }
    const result = await source.copyTo(destination, selection, {
      ...copyFlags,
      dryRun,
      ...follow && followOptions(session),
    });
    if (!verify) return await reportResult(result, "copied", { json, dryRun });
    return await reportVerified(
      session,
      result,
      "copied",
      () => source.diff(destination, selection),
    );
  },
};
