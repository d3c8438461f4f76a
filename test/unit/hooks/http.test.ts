import assert from "node:assert/strict";
import { createHookRunner } from "../../../src/hooks/index.ts";
import { selfSigned } from "../../sandbox/cluster/certificate.ts";
import { until } from "../../sandbox/until.ts";
import { useFakes } from "../clients/kubernetes/fake-server.ts";
import { CONTEXT, hook } from "./fixtures.ts";

describe("an HTTP hook", () => {
  const { serve } = useFakes();
  const ok = (_, response) => response.end("fine");
  const run = (written, options = {}) =>
    createHookRunner({ env: {}, cwd: ".", signal: new AbortController().signal, firstRetryMs: 1, ...options }).run(
      hook(written),
      CONTEXT,
    );

  it("posts the context with the configured headers", async () => {
    const { port, requests } = await serve(ok);
    const http = { url: `http://me:pw@127.0.0.1:${port}/out?a=1`, headers: { "Content-Type": "text/plain" } };
    assert.deepEqual(await run({ http }), { ok: true });
    const [{ method, body, incoming }] = requests;
    assert.deepEqual([method, incoming.url, JSON.parse(body)], ["POST", "/out?a=1", CONTEXT]);
    assert.deepEqual(
      [incoming.headers["content-type"], incoming.headers.authorization],
      ["text/plain", `Basic ${btoa("me:pw")}`],
    );
  });

  it("tells a GET what it is about in headers", async () => {
    const { url, requests } = await serve(ok);
    await run({ http: { url, method: "GET" } });
    const [{ body, incoming }] = requests;
    assert.deepEqual([body, incoming.headers["node-rollout-node"]], ["", "node-1"]);
  });

  it("is retried with the same idempotency key until it succeeds", async () => {
    const { url, requests } = await serve((_, response) => response.writeHead(requests.length < 3 ? 503 : 204).end());
    assert.deepEqual(await run({ http: { url }, retries: 5 }), { ok: true });
    assert.deepEqual(
      requests.map(({ incoming }) => incoming.headers["idempotency-key"]),
      ["key-1", "key-1", "key-1"],
    );
  });

  it("quotes the last answer when the retries run out, less its secrets", async () => {
    const { url } = await serve(({ incoming }, response) =>
      response.writeHead(403).end(`bad ${incoming.headers["x-key"]} at ${incoming.url}`),
    );
    const { message, output } = await run({
      http: { url: `${url}/T0/hunter2`, headers: { "X-Key": "hunter3" } },
      retries: 1,
    });
    const failure = `The preDrain hook POST ${url} for node node-1 was answered with 403. It was tried 2 times.`;
    assert.deepEqual([message, output], [failure, "  bad [secret] at [secret]"]);
  });

  it("does not follow a redirect", async () => {
    const elsewhere = await serve(ok);
    const { url } = await serve((_, response) => response.writeHead(307, { location: elsewhere.url }).end());
    assert.match((await run({ http: { url } })).message, /307. Redirects are not followed/);
    assert.equal(elsewhere.requests.length, 0);
  });

  it("verifies the server's certificate", async () => {
    const { url } = await serve(ok, selfSigned("localhost"));
    assert.match((await run({ http: { url } })).message, /got no answer \(DEPTH_ZERO_SELF_SIGNED_CERT\)/);
  });

  it("goes through the environment's proxy", async () => {
    const [target, proxy] = [await serve(ok), await serve(ok)];
    await run({ http: { url: target.url } }, { env: { http_proxy: proxy.url } });
    assert.deepEqual([proxy.requests[0].incoming.url, target.requests], [`${target.url}/`, []]);
  });

  it("fails at its timeout", async () => {
    const { url } = await serve(() => undefined);
    assert.match((await run({ http: { url }, timeout: "50ms" })).message, /did not finish within 50ms/);
  });

  it("rejects when the rollout stops, and is not tried again", async () => {
    const { url, requests } = await serve(() => undefined);
    const stop = new AbortController();
    const running = run({ http: { url }, retries: 3, timeout: "300d" }, { signal: stop.signal });
    await until("the call", () => requests.length === 1);
    stop.abort(new Error("stopped"));
    await assert.rejects(running, /stopped/);
    assert.equal(requests.length, 1);
  });
});
