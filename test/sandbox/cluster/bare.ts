import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Server, type ServerRequest, Servers } from "../servers.ts";
import { until } from "../until.ts";
import { type Cluster, startCluster } from "./index.ts";
import { isUsable } from "./kinds.ts";

/** A cluster with no cloud in front of its servers, for tests that need Kubernetes alone. */
export interface BareCluster extends Cluster {
  readonly servers: Servers;
  /** Boots a server at once, and waits until its Node is as far along as its image allows. */
  boot(name: string, request?: Partial<ServerRequest>): Promise<Server>;
}

const PLAIN_SERVER = {
  imageId: "plain",
  behaviour: {},
  flavor: { id: "plain", name: "m1.large", vcpus: 4, ramMiB: 8192 },
  zone: "a",
  nodeLabels: {},
  nodeTaints: [],
};

export async function startBareCluster({ audit = false } = {}): Promise<BareCluster> {
  const dir = mkdtempSync(join(tmpdir(), "sandbox-"));
  const servers = new Servers();
  const cluster = await startCluster({ dir, servers, audit });
  return {
    ...cluster,
    servers,
    async boot(name, request) {
      const server = servers.create({ ...PLAIN_SERVER, name, ...request }, 0);
      await until(`node ${name} to register`, () => {
        if (server.behaviour.node === "absent") return server.status === "ACTIVE";
        const node = cluster.nodes.get({ name });
        if (node?.status?.nodeInfo?.systemUUID !== server.id) return false;
        return server.behaviour.node === "not-ready" || isUsable(node);
      });
      return server;
    },
    async reset() {
      servers.clear();
      await cluster.reset();
    },
    async stop() {
      servers.clear();
      await cluster.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
