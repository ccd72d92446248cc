import type { KnownServers, Standing, Survey } from "../../redis/replication.ts";

/** A line of CLUSTER NODES. */
export interface ClusterNode {
  id: string;
  name: string;
  flags: string[];
  primaryId: string;
  epoch: number;
  slots: [first: number, last: number][];
}

export function parseNodes(text: string): ClusterNode[] {
  return text.trim().split("\n").map((line) => {
    const [id, address, flags, primaryId, _ping, _pong, epoch, _link, ...slots] = line.split(" ");
    return {
      id,
      name: address.split("@")[0],
      flags: flags.split(","),
      primaryId,
      epoch: Number(epoch),
      // A slot that is being moved is listed a second time, in brackets.
      slots: slots.filter((range) => !range.startsWith("[")).map((range) => {
        const [first, last = first] = range.split("-").map(Number);
        return [first, last];
      }),
    };
  });
}

/** The primaries that have slots vote in an election. */
export function isVoter({ slots }: ClusterNode): boolean {
  return slots.length > 0;
}

export function selfIn(nodes: ClusterNode[]): ClusterNode {
  return nodes.find(({ flags }) => flags.includes("myself"))!;
}

/** `own` is the list of the primary of `slot`, and `others` are those of other primaries. */
export function clusterSurvey(
  slot: number,
  own: ClusterNode[],
  others: ClusterNode[][],
  { names }: KnownServers,
): Survey {
  const self = selfIn(own);
  const voters = new Set(own.filter(isVoter).map(({ id }) => id));
  const ownerIn = (nodes: ClusterNode[]) =>
    nodes.find(({ slots }) => slots.some(([first, last]) => first <= slot && slot <= last));
  const isReplaced = ownerIn(own) !== self ||
    others.map(ownerIn).some((owner) => owner && owner.id !== self.id && owner.epoch > self.epoch);
  const ownNames = new Map(own.map(({ id, name }) => [id, name]));
  const spares = others.map(selfIn).filter(hasNoSlots).map(({ id }) => id);
  // A primary that was replaced is listed as a replica only once it has heard of that. Until then
  // it looks like a spare one, which would say so itself.
  const mayBeReplaced = (node: ClusterNode) =>
    hasNoSlots(node) && !spares.includes(node.id) && (node.epoch > 0 || names.includes(node.name));

  // Nor may its replicas have heard. Once it has failed, they could be another shard's for good.
  const isOurs = (follows: ClusterNode, replica: string) =>
    follows.id === self.id || follows.primaryId === self.id ||
    (mayBeReplaced(follows) && (!follows.flags.includes("fail") || names.includes(replica)));

  function viewOf(nodes: ClusterNode[]): Map<string, Standing> {
    const view = new Map<string, Standing>();
    const byId = new Map(nodes.map((node) => [node.id, node]));
    for (const node of nodes) {
      const { id, flags } = node;
      const name = ownNames.get(id) ?? node.name;
      if (id === self.id || view.get(name) === "up") continue;
      const standing = flags.includes("fail") ? "down" : "up";
      const follows = byId.get(node.primaryId);
      if (mayBeReplaced(node)) {
        // As in an election, the other primaries must make the majority against a former primary.
        // Else it and its successor could each count on their own vote and on one more.
        view.set(name, nodes === own && voters.size > 2 ? "up" : standing);
      } else if (follows && isOurs(follows, name)) {
        view.set(name, flags.includes("nofailover") ? "barred" : standing);
      } else if (names.includes(name) && isVoter(follows ?? node)) view.set(name, "foreign");
    }
    return view;
  }

  const agreeing = [own, ...others]
    .filter((nodes) => voters.has(selfIn(nodes).id) && ownerIn(nodes)?.id === self.id);
  return {
    // A node that has met no other does not know its own address.
    primary: agreeing[1]?.find(({ id }) => id === self.id)?.name ?? self.name,
    epoch: 0,
    voters: voters.size,
    views: isReplaced ? [] : agreeing.map(viewOf),
    isFailingOver: false,
    mayElectBarred: true,
  };
}

function hasNoSlots({ flags, slots }: ClusterNode): boolean {
  return flags.includes("master") && slots.length === 0;
}
