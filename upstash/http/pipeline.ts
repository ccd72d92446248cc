// The batches that a caller puts together, which share no request with other calls.
import type { CommandResult } from "../types.ts";
import { type UpstashRedisError, withOutcome } from "../upstash_redis_error.ts";
import type { Batcher } from "./batcher.ts";
import { batchRequest, encodeCommands, type EncodedCommand, onlyReads } from "./rest_request.ts";
import { batchEntryError, cutSmaller, cutToFit, isReplyTooLarge } from "./limits.ts";
import type { Transport } from "./transport.ts";

type Commands = readonly (readonly unknown[])[];

/** Sends `commands` in order, in as many requests as the limits need. */
export async function sendPipeline(batcher: Batcher, commands: Commands): Promise<CommandResult[]> {
  const encoded = encodeCommands(commands);
  const sent = batcher.inTurn(async (transport) => {
    const results: CommandResult[] = [];
    for (const part of cutToFit(encoded)) {
      try {
        results.push(...await sendPart(transport, part));
      } catch (error) {
        if (onlyReads(encoded.slice(0, results.length))) throw error;
        const preface = `The first ${results.length} commands ran, then a request failed. `;
        throw withOutcome(error as UpstashRedisError, true, preface);
      }
    }
    return results;
  });
  return await batcher.traced("PIPELINE", sent, encoded.length);
}

/** Sends `commands` as one transaction, which is never cut. */
export async function sendTransaction(
  batcher: Batcher,
  commands: Commands,
): Promise<CommandResult[]> {
  const encoded = encodeCommands(commands);
  if (encoded.length === 0) return [];
  const sent = batcher.inTurn((transport) => sendBatch(transport, "/multi-exec", encoded));
  return await batcher.traced("MULTI", sent, encoded.length);
}

async function sendPart(transport: Transport, part: EncodedCommand[]): Promise<CommandResult[]> {
  try {
    return await sendBatch(transport, "/pipeline", part);
  } catch (thrown) {
    const error = thrown as UpstashRedisError;
    if (!isReplyTooLarge(error) || !onlyReads(part)) throw error;
    if (part.length === 1) return [{ error: error.message }];
    const results: CommandResult[] = [];
    for (const reads of cutSmaller(part, error)) results.push(...await sendPart(transport, reads));
    return results;
  }
}

async function sendBatch(
  transport: Transport,
  path: "/pipeline" | "/multi-exec",
  commands: EncodedCommand[],
): Promise<CommandResult[]> {
  const results = await transport.send(batchRequest(path, commands)) as CommandResult[];
  return results.map((entry, index) =>
    entry.error === undefined
      ? entry
      : { error: batchEntryError(entry.error, commands[index]).message }
  );
}
