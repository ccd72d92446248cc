import { blobKeyOf } from "../blob/layout.ts";
import { Condition } from "./condition.ts";
import { containing, hasText, type TextTest } from "./contains.ts";

/** What `--where` and `--contains` say. All of it must hold. */
export interface FilterTerms {
  where?: readonly string[];
  contains?: readonly string[];
}

/** A condition, and what it has met so far. */
interface Tracked {
  condition: Condition;
  metField: boolean;
  metType: boolean;
}

/** Tests entries or messages by what they hold, and notices a condition that none could pass. */
export class Filter {
  /** How many it has been asked about. */
  tested = 0;
  readonly #conditions: Tracked[];
  readonly #texts: TextTest[];

  /** @throws {SyntaxError} For a condition that cannot be read. */
  constructor({ where = [], contains = [] }: FilterTerms) {
    this.#conditions = where
      .map((text) => ({ condition: new Condition(text), metField: false, metType: false }));
    this.#texts = contains.map(containing);
  }

  /** A blob has no fields and is found by its key alone, so all of its parts match or none does. */
  matches({ key, value }: { key: Deno.KvKey; value?: unknown }): boolean {
    const blobKey = blobKeyOf(key);
    return blobKey ? this.#test(blobKey, undefined) : this.#test(key, value);
  }

  /** A message's last error counts as its text. */
  matchesMessage({ value, error = "" }: { value: unknown; error?: string }): boolean {
    return this.#test([error], value);
  }

  /** A sentence for each condition whose field never came up, or never with the value's type. */
  warnings(noun = "entry"): string[] {
    if (this.tested === 0) return [];
    const sentences = this.#conditions.filter(({ metType }) => !metType)
      .map(({ condition: { path, operandText }, metField }) =>
        metField
          ? `The field ${path.text} never has a type that compares with ${operandText}. Only ` +
            "text matches text, which may need double quotes."
          : `No ${noun} has the field ${path.text}.`
      );
    return [...new Set(sentences)];
  }

  #test(key: Deno.KvKey, value: unknown): boolean {
    this.tested++;
    let passes = true;
    for (const tracked of this.#conditions) {
      if (!passes && tracked.metType) continue;
      const { condition } = tracked;
      const field = condition.path.valueIn(value);
      if (field !== undefined && !tracked.metType) {
        tracked.metField = true;
        tracked.metType = condition.compares(field);
      }
      passes &&= field !== undefined && condition.test(field);
    }
    return passes && this.#texts.every((test) => keyHasText(key, test) || hasText(value, test));
  }
}

function keyHasText(key: Deno.KvKey, test: TextTest): boolean {
  return key.some((part) => typeof part !== "object" && test(String(part)));
}
