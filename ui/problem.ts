import { BulkError } from "../core/bulk/bulk_error.ts";
import { redactLogins } from "../formats/text.ts";
import { brokenLimit } from "../kv/database/errors.ts";

const TITLES = {
  400: "That cannot be done",
  401: "This page needs its token",
  403: "That is not allowed",
  404: "Not found",
  409: "It has changed meanwhile",
  413: "That is too large",
  503: "The store is not available",
};

/** A failure, with a sentence for the visitor and a status for a script. */
export class Problem extends Error {
  readonly status: keyof typeof TITLES;
  readonly title: string;

  constructor(status: Problem["status"], message: string) {
    super(message);
    this.status = status;
    this.title = TITLES[status];
  }

  /** What the library threw. Its own errors hold no secret, but one of Deno's may quote a URL. */
  static from(error: unknown): Problem {
    while (error instanceof BulkError) error = error.cause;
    if (error instanceof Problem) return error;
    const reason = redactLogins(error instanceof Error ? error.message : String(error));
    const sentence = reason.replace(/(?<![.?])$/, ".");
    if (error instanceof SyntaxError || brokenLimit(error)?.measure === "entry") {
      return new Problem(400, sentence);
    }
    if (error instanceof Error && error.cause instanceof Deno.errors.NotFound) {
      return new Problem(404, sentence);
    }
    return new Problem(
      503,
      /^The store /.test(sentence) ? sentence : `The store failed: ${sentence}`,
    );
  }
}
