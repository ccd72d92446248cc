import type { Buffer } from "node:buffer";
import calculateSlot from "cluster-key-slot";
import { startValkeyServer, type ValkeyServer } from "../../fixtures/valkey/server.ts";
import type { ValkeyClusterFixture } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey } from "../../valkey/mod.ts";
import { seeded } from "./seeded.ts";
import { until } from "./valkey.ts";

const HOST = "127.0.0.1";
const SLOTS = 16384;
const MIGRATE_TIMEOUT_MS = 60_000;

/** The slot of a key. */
export const slotOf = (key: string): number => calculateSlot(key);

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
      await Promise.all(
        moving.map(async (slot) => await (await this.#open(slot, target)).finish()),
      );
      await this.#epochsAgree();
    }
  }

  /** Moves half of the slot's keys, rounded up, and leaves it open until `finish()`. */
  async halfMove(slot: number, to = this.#nextOwner(slot)): Promise<{ finish(): Promise<void> }> {
    const keys = await this.ownerOf(slot).admin.cluster("COUNTKEYSINSLOT", slot);
    const move = await this.#open(slot, to);
    await move.step(Math.ceil(keys / 2));
    return { finish: () => move.finish().then(() => this.#epochsAgree()) };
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
    await this.#epochsAgree();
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
    return { id: await admin.cluster("MYID"), server, admin };
  }

  #nextOwner(slot: number): ClusterNode {
    return this.masters[(this.masters.indexOf(this.ownerOf(slot)) + 1) % this.masters.length];
  }

  /** A move that outruns the news of the one before can be undone by gossip, and its keys deleted. */
  async #epochsAgree(): Promise<void> {
    await until(async () => {
      const views = await Promise.all(this.masters.map(async ({ admin }) => {
        const lines = String(await admin.cluster("NODES")).split("\n");
        return this.masters.map(({ id }) =>
          lines.find((line) => line.startsWith(id))?.split(" ")[6]
        );
      }));
      return new Set(views.map(String)).size === 1 && new Set(views[0]).size === views.length;
    });
  }

  async #open(slot: number, to: ClusterNode) {
    const from = this.ownerOf(slot);
    const setSlot = (node: ClusterNode, state: string, other: ClusterNode) =>
      node.admin.call("cluster", "setslot", slot, state, other.id);
    await setSlot(to, "importing", from);
    await setSlot(from, "migrating", to);

    const step = async (most: number) => {
      const keys = await from.admin.callBuffer("cluster", "getkeysinslot", slot, most) as Buffer[];
      if (keys.length === 0) return false;
      const destination = [HOST, to.server.port, "", 0, MIGRATE_TIMEOUT_MS];
      await from.admin.call("migrate", ...destination, "KEYS", ...keys);
      return true;
    };
    const finish = async () => {
      while (await step(this.keysPerStep));
      const others = this.masters.filter((master) => master !== from && master !== to);
      for (const master of [to, from, ...others]) await setSlot(master, "node", to);
      this.#owners[slot] = to;
    };
    return { step, finish };
  }
}
