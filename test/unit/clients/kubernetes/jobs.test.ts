import assert from "node:assert/strict";
import { jobManifestOf } from "../../../../src/clients/kubernetes/jobs/manifest.ts";
import { createJobPort } from "../../../../src/clients/kubernetes/jobs/job-port.ts";
import { jobSchema } from "../../../../src/config/schema/hook-kinds.ts";
import { answer, useFakes } from "./fake-server.ts";

const job = (spec = {}) => ({
  name: "check",
  pool: "routers",
  node: "node-1",
  env: { TEXT: "$(HOME)" },
  deadlineMs: 1000,
  spec: jobSchema.parse({ image: "tools", ...spec }),
});

describe("the Job of a hook", () => {
  const { fake } = useFakes();

  it("keeps off its node within the user's own affinity, and adds to the user's variables", () => {
    const required = (nodeSelectorTerms) => ({
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    });
    const terms = ["a", "b"].map((key) => ({ matchExpressions: [{ key, operator: "Exists" }] }));
    const own = { name: "OWN", value: "1" };
    const { spec } = jobManifestOf(job({ podSpec: { affinity: required(terms) }, container: { env: [own] } })).spec
      .template;
    const matchFields = [{ key: "metadata.name", operator: "NotIn", values: ["node-1"] }];
    assert.deepEqual(spec.affinity, required(terms.map((term) => ({ ...term, matchFields }))));
    assert.deepEqual(spec.containers[0].env, [{ name: "TEXT", value: "$$(HOME)" }, own]);
  });

  it("has the log of its own pod read while that still runs", async () => {
    const pod = (name, uid) => ({
      metadata: { name, namespace: "default", ownerReferences: [{ uid }] },
      status: { phase: "Running", containerStatuses: [{ name: "hook", state: { running: {} } }] },
    });
    const { api } = await fake(({ url: { pathname } }, response) => {
      if (pathname.endsWith("/log")) return response.end(`from ${pathname}\n`);
      answer(response, { metadata: { uid: "now" }, items: [pod("earlier", "before"), pod("latest", "now")] });
    });
    assert.deepEqual(await createJobPort(api).diagnostics(job()), {
      summary: "has a pod that is Running",
      log: "from /api/v1/namespaces/default/pods/latest/log",
    });
  });
});
