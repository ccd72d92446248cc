// One search box for what the command line takes as --where, --contains and --match.
import { html } from "hono/html";
import { encodeKey } from "../kv/database/codec/encode_key.ts";
import type { KvSelector } from "../kv/mod.ts";
import { FieldPath } from "../kv/search/field_path.ts";
import { Filter } from "../kv/search/filter.ts";
import { type Content, hiddenFields, type Html, notice } from "./html/parts.ts";
import { Problem } from "./problem.ts";
import { parseKey, type Query, type Visit } from "./visit.ts";

/** Finds each "and", and passes over those within double quotes. */
const QUOTED_OR_AND = /"(?:[^"\\]|\\.)*"|(\sand\s)/gi;

export class Search {
  readonly text?: string;
  readonly filter?: Filter;
  /** A prefix in which "*" is any one part. */
  readonly match?: Deno.KvKey;
  /** The fields that its conditions are about. */
  readonly fields: string[] = [];
  /** Why the text cannot be read. */
  readonly problem?: Problem;

  constructor(visit: Visit, { takesPattern = true } = {}) {
    const text = this.text = visit.text("q")?.trim() || undefined;
    if (text === undefined) return;
    const isPattern = (term: string) => takesPattern && /^\[\s*["\d{-].*\]$/s.test(term);
    const terms = splitAtAnd(text);
    const [where, contains]: string[][] = [[], []];
    try {
      // "Trinidad and Tobago" is one text.
      for (const term of terms.some((term) => fieldOf(term) || isPattern(term)) ? terms : [text]) {
        if (fieldOf(term)) where.push(term);
        else if (!isPattern(term)) contains.push(/^"(.+)"$/s.exec(term)?.[1] ?? term);
        else if (this.match) throw new SyntaxError("A search takes one key pattern");
        else this.match = parseKey(term);
      }
      this.filter = new Filter({ where, contains });
      this.fields = where.map((term) => fieldOf(term)!.names[0]);
    } catch (error) {
      this.problem = new Problem(400, `${Problem.from(error).message} ${AS_TEXT}`);
    }
  }

  /** The keys that are under `prefix`, or equal to it, and that fit the pattern. */
  selectorUnder(prefix: Deno.KvKey): KvSelector {
    const { match } = this;
    if (!match) return { prefix, inclusive: true };
    const fits = prefix.every((part, at) =>
      at >= match.length || match[at] === "*" || encodeKey([part]) === encodeKey([match[at]])
    );
    if (fits) return { match: [...prefix, ...match.slice(prefix.length)] };
    throw new Problem(400, "That key pattern lies outside this prefix. Search from All entries.");
  }

  form(visit: Visit, view: string, query: Query, examples: string): Html {
    return html`
      <form method="get" role="search">
        ${hiddenFields(visit.params(view, query))}
        <input type="search" name="q" value="${this.text}" aria-label="Search by text or condition"
          placeholder="Search: ${examples}" spellcheck="false" autocapitalize="off" autocomplete="off">
        <button>Search</button>
      </form>
    `;
  }

  /** Tells of a condition that nothing could pass. */
  warnings(noun: string): Content {
    const warnings = this.filter?.warnings(noun) ?? [];
    return warnings.length > 0 && notice("note", `${warnings.join(" ")} ${AS_TEXT}`);
  }
}

const AS_TEXT = "To look for the text as it stands, put it in double quotes.";

/** The field that a condition begins with. Nothing for other text. */
function fieldOf(term: string): FieldPath | undefined {
  const path = FieldPath.atStartOf(term);
  return path && /^\s*(!=|[=<>~])/.test(term.slice(path.text.length)) ? path : undefined;
}

function splitAtAnd(text: string): string[] {
  const marked = text.replace(QUOTED_OR_AND, (found, and) => and ? "\0" : found);
  return marked.split("\0").map((term) => term.trim()).filter(Boolean);
}
