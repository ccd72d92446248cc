import { SlowConsumerError } from "../errors.ts";

const DROPS = "client_output_buffer_limit_disconnections";

/**
 * The error for a subscriber whose connection ended between two INFO replies, if the server closed
 * any for unread output meanwhile. It gives a client no reason, and only counts such cases.
 */
export function bufferOverflow(
  before: Record<string, string>,
  after: Record<string, string>,
): SlowConsumerError | undefined {
  if (before.run_id !== after.run_id || !(Number(after[DROPS]) > Number(before[DROPS]))) return;
  return new SlowConsumerError(
    "messages: the connection was lost, and the server has dropped a client that fell behind its " +
      "client-output-buffer-limit, so messages were not received. Take them faster, or use a stream.",
  );
}
