import assert from "node:assert/strict";
import { machineLedger } from "../../../src/agent/cluster-api/ledger.ts";
import { answer, refuse, useFakes } from "../clients/kubernetes/fake-server.ts";

const REASONS = { 404: "NotFound", 409: "AlreadyExists" };

describe("a watcher's ledger", () => {
  const { fake } = useFakes();
  const entry = { version: 1, machineUid: "uid", serverId: "server", node: "worker-1" } as const;

  /** Stores the entry on a server that answers with these statuses in turn, and returns its requests. */
  async function put(...statuses: number[]) {
    const { api, requests } = await fake(({ body }, response) => {
      const status = statuses.shift();
      return status < 400
        ? answer(response, JSON.parse(body), status)
        : refuse(response, status, { reason: REASONS[status] });
    });
    await machineLedger(api).put(entry);
    return requests.map(({ method, body }) => ({ method, ...JSON.parse(body) }));
  }

  it("labels the ConfigMap that it creates", async () => {
    const [, { metadata }] = await put(404, 201);
    assert.deepEqual(metadata.labels, { "app.kubernetes.io/managed-by": "node-rollout" });
  });

  it("adds its entry to a ConfigMap that was created in the meantime", async () => {
    const requests = await put(404, 409, 200);
    assert.deepEqual(
      requests.map(({ method }) => method),
      ["PATCH", "POST", "PATCH"],
    );
    assert.deepEqual(requests.at(-1).data, { "worker-1": JSON.stringify(entry) });
  });
});
