import { type FailureKind, kindOf } from "../../../../core/failure.ts";
import { startTimer, stopTimer, type Timer } from "../../../../core/timers.ts";
import { text } from "../../../../redis/bytes.ts";
import { infoField, linksOf, type Standing, type Survey } from "../../../../redis/replication.ts";
import { hashOfScript } from "../../../../redis/script.ts";
import type { Primary, RawCommand, RawReply, Waited } from "../../../../redis/store.ts";
import { LOOK, PROBE, type Scope, STORE_SET } from "../lua/in_sync.ts";
import type { InSyncSet } from "./membership.ts";
import type { OwnAccount, Probe, Servers, Status } from "./servers.ts";

/** A safe version that no probe has carried to the server goes by itself after this long. */
const PUBLISH_MS = 50;
const DENIED: FailureKind[] = ["unsupported", "refused"];
const TAKES_NO_WRITES: FailureKind[] = [...DENIED, "writes-stopped"];

/** What one handle gives to each {@linkcode RealServers} that it makes. */
export interface Handle {
  metaKey: string;
  closed: AbortSignal;
  /** The primary that the client is connected to now. */
  primary(): Primary | undefined;
  track(work: Promise<unknown>): unknown;
  onGivenUp?(replicas: number): void;
  /** What the handle has learnt of its user's rights, and of the server. */
  limits: { mayOnlyRead?: boolean; hasNoWait?: boolean };
}

/** The servers as a client reaches them, for as long as it stays with one primary. */
export class RealServers implements Servers {
  readonly primary: Primary;
  readonly hasVoters: boolean;
  readonly scope: Scope;
  readonly #handle: Handle;
  #safe = { history: "", version: -1, isSent: true };
  #publisher?: Timer;
  /** Set while the server is likely to have the script. */
  #probeHash?: string;

  constructor(primary: Primary, handle: Handle) {
    this.primary = primary;
    this.hasVoters = primary.hasVoters;
    this.scope = primary.hasVoters ? "voted" : "seen";
    this.#handle = handle;
  }

  get isCurrent(): boolean {
    return this.#handle.primary() === this.primary && this.primary.hasVoters === this.hasVoters;
  }

  async look(): Promise<Status> {
    const { limits } = this.#handle;
    const reply = await this.primary.send(this.#lookCommand()).catch((error) => {
      if (limits.mayOnlyRead || !DENIED.includes(kindOf(error))) throw error;
      limits.mayOnlyRead = true;
      return this.primary.send(this.#lookCommand());
    });
    return this.statusOf(text(reply));
  }

  async probe(history: string, receipts: string[], replicas: number): Promise<Probe> {
    const { limits } = this.#handle;
    const result = limits.mayOnlyRead ? undefined : await this.#wait(receipts, replicas);
    if (!result) return { status: await this.look() };
    const { reply, acknowledged, info } = result;
    limits.hasNoWait = acknowledged === undefined;
    const [found, statusText] = (reply as RawReply[]).map(text);
    const status = this.statusOf(statusText);
    if (status.history !== history) {
      this.primary.closeSecondConnection();
      if (!this.hasVoters) await this.#stayOrLeave();
    }
    // A server that is demoted during the wait lists no link after it.
    const isSame = infoField(info, "master_replid") === status.history;
    return {
      status,
      found: found.split("").map((digit) => digit === "1"),
      waited: acknowledged === undefined
        ? undefined
        : { acknowledged, links: info && isSame ? linksOf(info) : undefined },
    };
  }

  /** Gives undefined if the server takes no write from this user, or none at all. */
  async #wait(receipts: string[], replicas: number): Promise<Waited | undefined> {
    try {
      const waited = await this.primary.wait(
        this.#probeCommand(receipts, this.#probeHash),
        replicas,
      );
      this.#probeHash ??= await hashOfScript(PROBE);
      return waited;
    } catch (error) {
      this.#probeHash = undefined;
      if (kindOf(error) === "script-missing") return await this.#wait(receipts, replicas);
      if (TAKES_NO_WRITES.includes(kindOf(error))) return;
      // The second connection may lead to a replica while the address moves.
      this.primary.closeSecondConnection();
      throw error;
    }
  }

  async store(
    { history, stored, time }: Status,
    set: string,
  ): Promise<"stored" | "stale" | "refused"> {
    if (this.#handle.limits.mayOnlyRead) return "refused";
    const reply = await this.primary.send(this.#command("EVAL", STORE_SET, history, stored, set))
      .catch((error) =>
        TAKES_NO_WRITES.includes(kindOf(error)) ? "refused" : Promise.reject(error)
      );
    if (stored && text(reply) === "stored") this.#noteGivenUp(stored, set, time);
    return text(reply) as "stored" | "stale" | "refused";
  }

  async survey({ links = [] }: Status, names: string[]): Promise<Survey> {
    if (this.hasVoters) {
      const survey = await this.primary.survey({ names, links });
      return survey ?? Promise.reject(new Error("this user may not ask about the replicas"));
    }
    // Behind one address, that address is the only voter, and it sees only the primary's links.
    await this.#stayOrLeave();
    const view = new Map<string, Standing>(names.map((name) => [name, "down"]));
    for (const { name, offset, lag, mayBeSynced } of links) {
      // Port 0 is a program that takes a snapshot, such as valkey-cli --rdb.
      if (name.endsWith(":0")) continue;
      if (offset > 0) view.set(name, lag === 0 ? "up" : "down");
      else if (mayBeSynced && !view.has(name)) view.set(name, "up");
    }
    return { primary: "", epoch: 0, voters: 1, views: [view], isFailingOver: false };
  }

  async ask(name: string): Promise<OwnAccount | undefined> {
    const info = await this.primary.infoOf(name);
    if (infoField(info, "role") !== "slave") return;
    const isLoading = infoField(info, "loading") === "1";
    const isEmpty = isLoading
      ? infoField(info, "master_sync_in_progress") === "1"
      : !/\ndb\d+:/.test(info);
    const downSeconds = infoField(info, "master_link_down_since_seconds");
    const hasNeverLinked = downSeconds === "-1";
    const seconds = Number(hasNeverLinked ? infoField(info, "uptime_in_seconds") : downSeconds);
    return {
      history: infoField(info, "master_replid"),
      offset: isLoading ? -1 : Number(infoField(info, "slave_repl_offset")),
      isNew: isEmpty && hasNeverLinked,
      // A server counts whole seconds, and one that was a primary has forgotten its last link.
      unlinkedMs: Math.min(seconds - 1, 3) * 1000,
    };
  }

  noteSafe(history: string, version: number): void {
    this.#safe = { history, version, isSent: false };
    if (this.#handle.closed.aborted || !this.isCurrent) return this.publish();
    if (this.#publisher !== undefined) return;
    this.#publisher = startTimer(this.publish, PUBLISH_MS);
  }

  /** Sends the safe version now, if it has not gone yet. */
  readonly publish = (): void => {
    stopTimer(this.#publisher);
    this.#publisher = undefined;
    if (this.#safe.isSent || !this.isCurrent || this.#handle.limits.mayOnlyRead) return;
    // A command that waits for a connection would keep an idle program alive.
    if (this.primary.isReady) this.track(this.primary.send(this.#probeCommand([])));
  };

  track(work: Promise<unknown>): void {
    this.#handle.track(work);
  }

  /** Reads what Lua's `status` gave, and throws unless it comes from the client's primary. */
  statusOf(reply: string): Status {
    if (!this.isCurrent) throw new Error("the connection to the primary changed");
    const [head, stored] = reply.split("\n", 2);
    const [version, safeVersion, seconds, vouches] = head.split(" ");
    const number = (name: string) => Number(infoField(reply, name));
    const role = infoField(reply, "role");
    if (role === "slave") throw new Error("the server has become a replica");
    const hasBacklog = number("repl_backlog_active") === 1;
    const showsNone = !role || (!stored && !hasBacklog);
    return {
      history: infoField(reply, "master_replid"),
      offset: number("master_repl_offset"),
      time: Number(seconds) * 1000,
      links: role ? linksOf(reply) : undefined,
      syncs: number("sync_full") + number("sync_partial_ok"),
      hasBacklog,
      isAlone: !this.hasVoters && (showsNone || Boolean(this.#handle.limits.hasNoWait)),
      log: {
        isSyncing: number("aof_pending_bio_fsync") > 0,
        bufferedBytes: number("aof_buffer_length"),
        size: number("aof_current_size"),
      },
      version: Number(version),
      safeVersion: Number(safeVersion),
      writerVouches: vouches !== undefined,
      stored,
    };
  }

  async #stayOrLeave(): Promise<void> {
    if (!await this.primary.leaveIfMoved(this.#lookCommand())) return;
    throw new Error("its address now leads to another primary");
  }

  #lookCommand(): RawCommand {
    return this.#command(this.#handle.limits.mayOnlyRead ? "EVAL_RO" : "EVAL", LOOK);
  }

  #probeCommand(receipts: string[], hash?: string): RawCommand {
    const { history, version } = this.#safe;
    this.#safe.isSent = true;
    return this.#command(
      hash ? "EVALSHA" : "EVAL",
      hash ?? PROBE,
      history,
      String(version),
      ...receipts,
    );
  }

  #command(name: string, script: string, ...words: string[]): RawCommand {
    return [name, script, "1", this.#handle.metaKey, this.scope, ...words];
  }

  /** Only one handle stores each change of the set, so each replica is reported once. */
  #noteGivenUp(before: string, after: string, time: number): void {
    const [old, set]: InSyncSet[] = [JSON.parse(before), JSON.parse(after)];
    if (set.leftAt.time !== time) return;
    const kept = [set.primary, ...set.members, ...set.barred];
    // After a failover, the old primary is a member too.
    const left = [old.primary, ...old.members].filter((name) => name && !kept.includes(name));
    this.#handle.onGivenUp?.(left.length);
  }
}
