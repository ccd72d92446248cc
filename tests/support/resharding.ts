import type { Buffer } from "node:buffer";
import { startValkeyServer, type ValkeyServer } from "../../fixtures/valkey/server.ts";
import type { ValkeyClusterFixture } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey } from "../../valkey/mod.ts";
import { seeded } from "./seeded.ts";
import { until } from "./valkey.ts";

const HOST = "127.0.0.1";
const SLOTS = 16384;
const CHANNEL = "resharding";
const MIGRATE_TIMEOUT_MS = 60_000;

export { slotOf } from "../../redis/slot.ts";

/** One node, with a direct client that follows no redirection. */
export interface ClusterNode {
  id: string;
  server: ValkeyServer;
  admin: Valkey;
}

/**
 * Moves slots between masters by the steps of `valkey-cli --cluster reshard`. Declare it after its
 * cluster, which must have neither password nor TLS. A slot goes to the next master in `masters`
 * unless `to` names one.
 */
export class Resharder implements AsyncDisposable {
  /** In the order of the fixture's servers, and then as added. */
  readonly masters: ClusterNode[] = [];
  /** Keys to a MIGRATE. */
  keysPerStep = 10;
  readonly #owned = new AsyncDisposableStack();
  readonly #owners: ClusterNode[] = [];
  readonly #heard = new Set<string>();

  static async of(cluster: ValkeyClusterFixture): Promise<Resharder> {
    const resharder = new Resharder();
    const nodes = await Promise.all(cluster.servers.map((server) => resharder.#connect(server)));
    for (const [first, last, master] of await nodes[0].admin.cluster("SLOTS")) {
      const owner = nodes.find(({ id }) => id === master[2])!;
      for (let slot = first; slot <= last; slot++) resharder.#owners[slot] = owner;
    }
    resharder.masters.push(...nodes.filter((node) => resharder.#owners.includes(node)));
    return resharder;
  }

  ownerOf(slot: number): ClusterNode {
    return this.#owners[slot];
  }

  slotsOf(master: ClusterNode): number[] {
    return this.#owners.flatMap((owner, slot) => owner === master ? [slot] : []);
  }

  /** Moves the slots side by side, which is much quicker than one after another. */
  async move(slots: number[], to?: ClusterNode): Promise<void> {
    for (const [target, group] of Map.groupBy(slots, (slot) => to ?? this.#nextOwner(slot))) {
      const moving = group.filter((slot) => this.ownerOf(slot) !== target);
      await Promise.all(moving.map((slot) => this.#open(slot, target)));
      await this.#finish(moving, target);
    }
  }

  /** Moves half of the slot's keys, rounded up, and leaves it open until `finish()`. */
  async halfMove(slot: number, to = this.#nextOwner(slot)): Promise<{ finish(): Promise<void> }> {
    const keys = await this.ownerOf(slot).admin.cluster("COUNTKEYSINSLOT", slot);
    await this.#open(slot, to);
    await this.#migrate(slot, to, Math.ceil(keys / 2));
    return { finish: () => this.#finish([slot], to) };
  }

  /**
   * Moves one slot after another, each drawn from `slots` (all, unless given) and to a drawn master,
   * until disposed of. `moved` counts them.
   */
  keepMoving({ seed = 1, slots }: { seed?: number; slots?: number[] } = {}) {
    const draw = seeded(seed);
    let running = true;
    const mover = {
      moved: 0,
      async [Symbol.asyncDispose]() {
        running = false;
        await ended;
      },
    };
    const ended = (async () => {
      for (; running; mover.moved++) {
        const slot = slots ? slots[draw(slots.length)] : draw(SLOTS);
        const others = this.masters.filter((master) => master !== this.ownerOf(slot));
        await this.move([slot], others[draw(others.length)]);
      }
    })();
    // It is reported on disposal.
    ended.catch(() => {});
    return mover;
  }

  /** Starts a master without slots, and waits the two seconds until it serves. */
  async addMaster(config: string[] = []): Promise<ClusterNode> {
    const server = this.#owned.use(
      await startValkeyServer({
        mode: "cluster",
        config: ["cluster-ping-interval 100", ...config],
      }),
    );
    const added = await this.#connect(server);
    for (const { server: { port } } of this.masters) {
      await added.admin.call("cluster", "meet", HOST, port, port + 1);
    }
    const all = [...this.masters, added];
    for (const { admin } of all) {
      await until(async () => {
        const known = String(await admin.cluster("NODES"));
        return all.every(({ id }) => known.includes(id)) &&
          (await admin.cluster("INFO")).includes("cluster_state:ok");
      });
    }
    this.masters.push(added);
    await this.#untilAgreed();
    return added;
  }

  /** Moves every slot off `master`, has the others forget it, and ends its server. */
  async removeMaster(master: ClusterNode, to?: ClusterNode): Promise<void> {
    await this.move(this.slotsOf(master), to);
    this.masters.splice(this.masters.indexOf(master), 1);
    await Promise.all(this.masters.map(({ admin }) => admin.cluster("FORGET", master.id)));
    master.admin.disconnect();
    await master.server.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#owned.disposeAsync();
  }

  async #connect(server: ValkeyServer): Promise<ClusterNode> {
    const admin = this.#owned.use(new Valkey(server.port, HOST));
    // Otherwise a master that gives up its last slot turns into a replica halfway through the move.
    await admin.config("SET", "cluster-allow-replica-migration", "no");
    const id = await admin.cluster("MYID");
    const listener = this.#owned.use(admin.duplicate());
    listener.on("message", (_channel, message) => this.#heard.add(`${id} ${message}`));
    await listener.subscribe(CHANNEL);
    return { id, server, admin };
  }

  #nextOwner(slot: number): ClusterNode {
    return this.masters[(this.masters.indexOf(this.ownerOf(slot)) + 1) % this.masters.length];
  }

  async #open(slot: number, to: ClusterNode): Promise<void> {
    const from = this.ownerOf(slot);
    await to.admin.cluster("SETSLOT", slot, "IMPORTING", from.id);
    await from.admin.cluster("SETSLOT", slot, "MIGRATING", to.id);
  }

  /** Says whether there was a key to move. */
  async #migrate(slot: number, to: ClusterNode, most: number): Promise<boolean> {
    const { admin } = this.ownerOf(slot);
    const keys = await admin.callBuffer("cluster", "getkeysinslot", slot, most) as Buffer[];
    if (keys.length === 0) return false;
    await admin.call("migrate", HOST, to.server.port, "", 0, MIGRATE_TIMEOUT_MS, "KEYS", ...keys);
    return true;
  }

  async #finish(slots: number[], to: ClusterNode): Promise<void> {
    await Promise.all(slots.map(async (slot) => {
      while (await this.#migrate(slot, to, this.keysPerStep));
      await to.admin.cluster("SETSLOT", slot, "NODE", to.id);
      this.#owners[slot] = to;
    }));
    await this.#untilHeard(to);
    await this.#untilAgreed();
  }

  /** A message travels behind the gossip that `sender` has sent so far, so none of that is left. */
  async #untilHeard(sender: ClusterNode): Promise<void> {
    const message = crypto.randomUUID();
    await until(async () => {
      await sender.admin.publish(CHANNEL, message);
      return this.masters.every(({ id }) => this.#heard.has(`${id} ${message}`));
    });
  }

  /**
   * Waits until gossip has told every master the same. If a move outruns the news of the one before,
   * the servers take the stale news for fresh, and delete the slot's keys.
   */
  async #untilAgreed(): Promise<void> {
    await until(async () => {
      const views = await Promise.all(this.masters.map(async ({ admin }) => {
        const lines = String(await admin.cluster("NODES")).replace(/ \[.*/g, "").split("\n");
        return this.masters.map(({ id }) => {
          const fields = lines.find((line) => line.startsWith(id))?.split(" ") ?? [];
          return { epoch: fields[6], slots: fields.slice(8) };
        });
      }));
      return new Set(views.map((view) => JSON.stringify(view))).size === 1 &&
        new Set(views[0].map(({ epoch }) => epoch)).size === views.length;
    });
  }
}
