import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { replaceClaims } from "../../../../src/clients/kubernetes/drain/replace-claims.ts";
import { createJobPort } from "../../../../src/clients/kubernetes/jobs/job-port.ts";
import { podObject } from "../../../../src/clients/kubernetes/objects.ts";
import { LeaseLock } from "../../../../src/clients/kubernetes/state/lease-lock.ts";
import { jobSchema } from "../../../../src/config/schema/hook-kinds.ts";
import { answer, refuse, useFakes } from "./fake-server.ts";

describe("typed calls to Kubernetes", () => {
  const { fake } = useFakes();
  const ref = { namespace: "shop", name: "web" };
  const created = (requests) => JSON.parse(requests.find(({ method }) => method === "POST").body);

  it("return the reply as it was sent, with unknown fields and exact times", async () => {
    const pod = { metadata: { creationTimestamp: "2026-01-01T00:00:00.123456Z" }, spec: { futureField: 1 } };
    const { api, requests } = await fake((_, response) => answer(response, pod));
    assert.deepEqual(await podObject(api, ref).read(), pod);
    assert.equal(requests[0].incoming.url, "/api/v1/namespaces/shop/pods/web");
  });

  it("send a merge patch with its nulls and unknown fields", async () => {
    const patch = { metadata: { labels: { gone: null } }, spec: { futureField: 1 } };
    const { api, requests } = await fake((_, response) => answer(response, {}));
    await podObject(api, ref).patch(patch);
    assert.equal(requests[0].incoming.headers["content-type"], "application/merge-patch+json");
    assert.deepEqual(JSON.parse(requests[0].body), patch);
  });

  it("throw our own errors, and retry unless told not to", async () => {
    const { api, requests } = await fake((_, response) => refuse(response, 500));
    const read = ({ core }) => core.readNamespacedPod(ref);
    await assert.rejects(api.callOnce(read), { reason: "KubernetesError", code: 500, transient: true });
    assert.equal(requests.length, 1);
    await assert.rejects(api.call(read), { code: 500 });
    assert.equal(requests.length, 6);
  });

  it("write the times of a Lease with six decimals", async () => {
    const { api, requests } = await fake(({ method, body }, response) =>
      method === "POST" ? answer(response, JSON.parse(body), 201) : refuse(response, 404, { reason: "NotFound" }),
    );
    const lock = new LeaseLock(api, "me");
    await lock.acquire({ onWait: assert.fail, onChange: () => undefined });
    await lock.release();
    const { renewTime, acquireTime } = created(requests).spec;
    for (const time of [renewTime, acquireTime]) assert.match(time, /^[\d-]+T[\d:]+\.\d{6}Z$/);
  });

  it("lose no unknown field of a hook's Job", async () => {
    const { api, requests } = await fake((_, response) => answer(response, {}));
    const spec = jobSchema.parse({ image: "tools", podSpec: { futureField: 1 } });
    await createJobPort(api).create({ name: "check", pool: "w", env: {}, deadlineMs: 1000, spec });
    assert.equal(created(requests).spec.template.spec.futureField, 1);
  });

  it("lose no unknown field of a claim that is replaced", async () => {
    const pod = { metadata: { uid: "pod" } };
    let claim = { metadata: { name: "data", uid: "claim" }, spec: { futureField: 1, volumeName: "old" } };
    const { api, requests } = await fake(({ method, url, body }, response) => {
      if (url.pathname.includes("/pods/")) {
        return answer(
          response,
          method === "PATCH" ? { metadata: { ...pod.metadata, ...JSON.parse(body).metadata } } : pod,
        );
      }
      if (method === "DELETE") claim = undefined;
      if (method !== "GET") return answer(response, {});
      return claim ? answer(response, claim) : refuse(response, 404, { reason: "NotFound" });
    });
    await replaceClaims(api, { ...ref, uid: "pod" }, [{ claim: "shop/data", claimUid: "claim" }]);
    assert.deepEqual(created(requests).spec, { futureField: 1 });
  });

  it("do not load the generated classes when the client is imported", () => {
    const client = import.meta.resolve("../../../../src/clients/kubernetes/index.ts");
    const script = `
      import { registerHooks } from "node:module";
      registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });
      await import(${JSON.stringify(client)});`;
    const loaded = execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
    assert.match(loaded, /lease-lock/);
    assert.doesNotMatch(loaded, /client-node\/dist\/gen\//);
  });
});
