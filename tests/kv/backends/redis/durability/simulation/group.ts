import type { KnownServers, Survey } from "../../../../../../redis/replication.ts";
import type { InSync } from "../../../../../../kv/backends/redis/durability/in_sync.ts";
import type { clusterSurvey } from "../../../../../../valkey/replication/cluster_survey.ts";
import type { sentinelSurvey } from "../../../../../../valkey/replication/sentinel_survey.ts";
import type { Server } from "./server.ts";
import type { Host } from "./timeline.ts";

/** The client's own code, or a copy of it that lacks one clause. */
export interface Rule {
  InSync: typeof InSync;
  sentinelSurvey: typeof sentinelSurvey;
  clusterSurvey: typeof clusterSurvey;
}

/** Whatever elects a primary among the servers. */
export interface Group {
  /** The hosts that it has beside the servers. */
  readonly hosts: Host[];
  /** The primary of the highest epoch. */
  readonly latest: Server;
  /** Five times a second. */
  tick(): void;
  add(server: Server): void;
  plannedFailover(): void;
  /** Where a client is sent, by some voter that it reaches. */
  find(client: Host): Server | undefined;
  /** Whether a primary takes commands. */
  serves(server: Server): boolean;
  /** What the voters that `client` reaches answer now. */
  survey(rule: Rule, client: Host, primary: Server, known: KnownServers): Survey;
  /** Whether a majority of the voters calls it down, or some voter has yet to learn of it. */
  disowns(server: Server): boolean;
}
