import { Operation } from "../core/bulk/operation.ts";
import { fromKeyJson, toKeyJson } from "../formats/key_json.ts";
import { backendOf } from "../kv/backends/backend_of.ts";
import { type BackupKv, type DatabaseInfo, openBackup } from "../kv/mod.ts";
import { Problem } from "./problem.ts";

/** Seconds of silence after which a page reports an outage. */
export const TIMEOUT = 5;

/** What one handler serves. */
export interface Site {
  token: string;
  writable: boolean;
  backup?: string;
  /** The store's address, without its secrets. */
  name?: string;
  /**
   * Missing where the backup itself is the store. `database` is given only where there are
   * `databases`. The site owns what it opens.
   */
  open?(database?: string): Promise<Deno.Kv>;
  databases?(): Promise<DatabaseInfo[]>;
}

/** The parameters of a link. An array is a key. Undefined and the empty key are left out. */
export type Query = Record<string, string | number | Deno.KvKey | undefined>;

/** One request: what it asks for, and the store that answers it. */
export class Visit {
  readonly site: Site;
  readonly request: Request;
  /** Disposed of when the response has ended. */
  readonly resources = new DisposableStack();
  /** What the visit reads, once it is open. */
  kv!: Deno.Kv;
  /** The same as `kv`, if that is a point of the backup. */
  point?: BackupKv;
  /** The time that was asked for, on a visit to the past. */
  moment?: Date;
  readonly #params: URLSearchParams;

  constructor(site: Site, request: Request) {
    this.site = site;
    this.request = request;
    this.#params = new URL(request.url).searchParams;
  }

  async open(at: Date | undefined = this.date("at")): Promise<this> {
    if (!at && this.site.open) this.kv = await this.site.open(this.database);
    else {
      const point = await openBackup(this.backup, { at }).catch((error) => {
        throw error instanceof RangeError ? new Problem(404, `${error.message}.`) : error;
      });
      this.kv = this.point = this.resources.adopt(point, () => point.close());
      this.moment = at;
    }
    return this;
  }

  /** A visit to the time `from`, whose version is to be put back. It ends with this one. */
  async earlier(): Promise<Visit> {
    const [then, from] = [new Visit(this.site, this.request), this.date("from")];
    if (!from) throw new Problem(400, "This address names no version.");
    this.resources.use(then.resources);
    return await then.open(from);
  }

  get backup(): string {
    if (this.site.backup) return this.site.backup;
    throw new Problem(404, "The past needs a backup. Start the page with --backup FILE.");
  }

  get database(): string | undefined {
    return this.site.databases && this.text("db");
  }

  /** The options of a library call. */
  get access(): { kv: Deno.Kv; timeout: number } {
    return { kv: this.kv, timeout: TIMEOUT };
  }

  get canWrite(): boolean {
    return this.site.writable && !this.point;
  }

  /** Upstash and remotes bill each read. So may a handle from `Deno.openKv`, which does not say. */
  get isBilled(): boolean {
    const { pollMs, traits } = backendOf(this.kv);
    return !this.point && (pollMs !== undefined || !traits.showsExpiry);
  }

  text(name: string): string | undefined {
    return this.#params.get(name) || undefined;
  }

  number(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined || /^\d{1,15}$/.test(text)) return text ? Number(text) : undefined;
    throw new Problem(400, `The ${name} in this address is not a whole number.`);
  }

  /** A time without a zone is in UTC. */
  date(name: string): Date | undefined {
    const text = this.text(name);
    const date = text ? new Date(text.replace(/T[\d:.]+$/, "$&Z")) : undefined;
    if (!date || (/^\d{4}-/.test(text!) && date.toJSON())) return date;
    throw new Problem(400, "A time is written as in 2026-01-31T12:00:00Z.");
  }

  key(name: string): Deno.KvKey | undefined {
    const text = this.text(name);
    return text === undefined ? undefined : parseKey(text);
  }

  /** The parameters of a view of the same database, at the same moment. */
  params(view: string, query: Query = {}): [string, string][] {
    return Object.entries({ view, db: this.database, at: this.moment?.toJSON(), ...query })
      .filter(([, value]) => Array.isArray(value) ? value.length > 0 : value !== undefined)
      .map(([name, value]) => [name, typeof value === "object" ? toKeyJson(value) : `${value}`]);
  }

  /** It has no path, since only the browser knows where the handler is mounted. */
  link(view: string, query?: Query): string {
    return `?${new URLSearchParams(this.params(view, query))}`;
  }

  /** After a change, so that reloading the next page does not repeat it. */
  redirect(view: string, query?: Query): Response {
    return new Response(null, { status: 303, headers: { location: this.link(view, query) } });
  }
}

/** As on the command line: a JSON array of parts, or any other text as one part. */
export function parseKey(text: string): Deno.KvKey {
  try {
    return text.trimStart().startsWith("[") ? fromKeyJson(text) : [text];
  } catch {
    throw new Problem(400, 'A key is a JSON array of its parts, such as ["user", 7].');
  }
}

/** For a call that has no timeout of its own. */
export function inTime<Result>(
  call: () => Promise<Result>,
  timeout: number = TIMEOUT,
): Promise<Result> {
  return new Operation({ timeout }).run((operation) => operation.request(call));
}

/** The text fields of a form that was sent. */
export async function formOf({ request }: Visit): Promise<Record<string, string | undefined>> {
  const form = await request.formData().catch(() => {
    throw new Problem(400, "The request holds no form.");
  });
  return Object.fromEntries([...form].filter(([, value]) => typeof value === "string")) as never;
}
