import { textIfExact } from "../bytes.ts";
import { BATCH_BYTES } from "../verbs/key_target.ts";
import { allOnceSettled } from "../../all_once_settled.ts";
import { refusal } from "../../failure.ts";
import { apply, type RedisOperation } from "../outcome.ts";
import type { RawArgument, RawCommand, RawReply, RedisStore } from "../store.ts";

/** If the process is killed, a half-built key removes itself after this long. */
const DRAFT_LIFETIME_MS = 24 * 3600 * 1000;

/** What the keys of one copy share. */
export interface Route {
  from: RedisStore;
  to: RedisStore;
  operation: RedisOperation;
  overwrite: boolean;
  /** False once the source has shown that it does not know HPTTL. */
  hasFieldExpiry: boolean;
}

const utf8 = new TextEncoder();

/**
 * One key on its way. Whatever takes more than one command is built in a draft under another name,
 * and renamed when it is whole.
 */
export class KeyCopy {
  readonly route: Route;
  readonly source: RawArgument;
  readonly destination: RawArgument;
  /** Whether the key took more than one read, so that it may have changed in between. */
  isLarge = false;
  readonly #largeKeys: { turn: Promise<void> };
  #endTurn?: () => void;
  #draft?: string;
  #draftExpires = false;

  constructor(route: Route, source: Uint8Array, largeKeys: { turn: Promise<void> }) {
    this.route = route;
    this.source = this.destination = textIfExact(source);
    this.#largeKeys = largeKeys;
    const { from, to } = route;
    if (from.keyPrefix === to.keyPrefix) return;
    const rest = source.subarray(utf8.encode(from.keyPrefix).length);
    this.destination = textIfExact(new Uint8Array([...utf8.encode(to.keyPrefix), ...rest]));
  }

  get draft(): string {
    const { keyPrefix, slotTag } = this.route.to;
    const tag = slotTag ? `{${slotTag(this.destination)}}` : "";
    return this.#draft ??= `${keyPrefix}kvkit-draft:${tag}${crypto.randomUUID()}`;
  }

  get hasDraft(): boolean {
    return this.#draft !== undefined;
  }

  read(...command: RawCommand): Promise<RawReply> {
    return this.#send(this.route.from, command);
  }

  /** Sends to the destination. */
  send(...command: RawCommand): Promise<RawReply> {
    return this.#send(this.route.to, command);
  }

  /** Sends a command that adds to the draft. */
  async write(...command: RawCommand): Promise<void> {
    const sent = [this.send(...command)];
    if (!this.#draftExpires) sent.push(this.send("PEXPIRE", this.draft, `${DRAFT_LIFETIME_MS}`));
    this.#draftExpires = true;
    await allOnceSettled(sent);
  }

  /** Adds `rows` to the draft, in order, in as few commands as the destination takes. */
  async writeRows(name: string, rows: RawArgument[][]): Promise<void> {
    let pending: RawArgument[] = [];
    let bytes = 0;
    const flush = async () => {
      if (pending.length > 0) await this.write(name, this.draft, ...pending);
      [pending, bytes] = [[], 0];
    };
    for (const row of rows) {
      const alone = this.route.to.route([name, this.draft, ...row]) !== "shared";
      const size = row.reduce((sum, argument) => sum + argument.length, 0);
      if (alone || bytes + size > BATCH_BYTES || pending.length >= 10_000) await flush();
      pending.push(...row);
      bytes += size;
      if (alone) await flush();
    }
    await flush();
  }

  /** Sends the one command that makes the key appear. It replies 0 or null if the key exists. */
  async publish(...command: RawCommand): Promise<void> {
    const { to, operation } = this.route;
    const reply = await apply(to, operation, routable(to, command), 1);
    if (reply === null || Number(reply) === 0) return void operation.skipped++;
    operation.applied++;
    this.#draft = undefined;
  }

  /** Waits until no other key of the batch is being read in large parts, which bounds memory. */
  async awaitTurn(): Promise<void> {
    if (this.isLarge) return;
    this.isLarge = true;
    const before = this.#largeKeys.turn;
    this.#largeKeys.turn = new Promise((resolve) => this.#endTurn = resolve);
    await before;
  }

  async close(): Promise<void> {
    this.#endTurn?.();
    const { to, operation } = this.route;
    if (this.hasDraft) await operation.cleanUp(() => to.send(["UNLINK", this.draft]));
  }

  async #send(store: RedisStore, command: RawCommand): Promise<RawReply> {
    return await this.route.operation.request(() => store.send(routable(store, command)));
  }
}

function routable(store: RedisStore, command: RawCommand): RawCommand {
  if (store.route(command) !== "none") return command;
  throw refusal(
    `Upstash takes bytes that are not UTF-8 only as a command's last argument, not as ${
      command[0]
    } needs them`,
  );
}
