import assert from "node:assert/strict";
import { BulkError } from "@scope/kvkit/kv";

/** The BulkError that `call` must reject with. */
export async function bulkError(
  call: Promise<unknown>,
  message = /./,
): Promise<BulkError<unknown>> {
  const error = await call.then(() => assert.fail("The call did not reject"), (error) => error);
  assert(error instanceof BulkError, `Not a BulkError: ${error?.stack}`);
  assert.match(error.message, message);
  return error;
}
