import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { selfSigned } from "../sandbox/cluster/certificate.ts";
import { answer, kubeconfigFor, refuse, useFakes } from "../unit/clients/kubernetes/fake-server.ts";

describe("a kubeconfig's exec plugin", () => {
  const { serve, client, defer } = useFakes();
  const CALL = { method: "GET", path: "/version" };
  const tls = selfSigned("localhost");
  const SCRIPT = '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$DIR/runs"\necho hunter2 >&2\ncat "$DIR/$1"\n';

  async function setUp(exec = {}) {
    const dir = mkdtempSync(join(tmpdir(), "plugin-"));
    defer(() => rmSync(dir, { recursive: true }));
    const revoked = new Set();
    const { url, requests } = await serve(
      ({ incoming }, response) =>
        revoked.has(incoming.headers.authorization) ? refuse(response, 401) : answer(response, {}),
      { ...tls, requestCert: true, rejectUnauthorized: false },
    );
    const apiVersion = "client.authentication.k8s.io/v1";
    const plugin = { apiVersion, command: "./plugin", args: ["reply"], env: [{ name: "DIR", value: dir }], ...exec };
    writeFileSync(join(dir, "plugin"), SCRIPT, { mode: 0o755 });
    writeFileSync(
      join(dir, "config"),
      kubeconfigFor({ server: url, "certificate-authority-data": btoa(tls.cert) }, { exec: plugin }),
    );
    return {
      ...client(join(dir, "config"), { PATH: process.env.PATH }),
      url,
      requests,
      revoked,
      prints: (status) => writeFileSync(join(dir, "reply"), JSON.stringify({ apiVersion, status })),
      breaks: () => rmSync(join(dir, "reply")),
      runs: () =>
        readFileSync(join(dir, "runs"), "utf8")
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line)),
    };
  }

  it("runs once for many requests, and once more when its token is refused", async () => {
    const { api, prints, runs, revoked, url } = await setUp({ provideClusterInfo: true });
    const burst = () => Promise.all(Array.from({ length: 12 }, () => api.sendOnce(CALL)));
    prints({ token: "first" });
    await burst();
    const [{ kind, spec }, ...others] = runs();
    assert.deepEqual([kind, spec.interactive, spec.cluster.server, others], ["ExecCredential", false, url, []]);
    revoked.add("Bearer first");
    prints({ token: "second" });
    await burst();
    assert.equal(runs().length, 2);
  });

  it("runs again at expiry, and a new certificate gets a new connection", async () => {
    const { api, prints, requests } = await setUp();
    for (const name of ["first", "second"]) {
      const { cert, key } = selfSigned(name);
      prints({ clientCertificateData: cert, clientKeyData: key, expirationTimestamp: "2001-01-01T00:00:00Z" });
      await api.send(CALL);
      assert.match(requests.at(-1).incoming.socket.getPeerCertificate().subjectaltname, new RegExp(name));
    }
  });

  it("is a transient error if it fails after having worked", async () => {
    const { api, prints, breaks } = await setUp();
    prints({ token: "t", expirationTimestamp: "2001-01-01T00:00:00Z" });
    await api.send(CALL);
    breaks();
    await assert.rejects(api.send(CALL), { name: "RolloutError", transient: true });
  });

  const failures = [
    [
      "is missing",
      { command: "./absent", installHint: "Ask for the login tool." },
      /not found. Ask for the login tool/,
    ],
    ["fails", { args: ["absent"] }, /failed \(1\)/],
    ["prints something else", { args: ["plugin"] }, /printed no ExecCredential/],
    ["needs a terminal", { interactiveMode: "Always" }, /needs a terminal/],
  ];
  for (const [what, exec, expected] of failures) {
    it(`is a field error of the kubeconfig if it ${what}, and is not quoted`, async () => {
      const { api } = await setUp(exec);
      const error = await api.send(CALL).catch((thrown) => thrown);
      assert.equal(error.fieldErrors[0].path, "kubeconfig");
      assert.match(error.message, expected);
      assert.doesNotMatch(error.message, /hunter2/);
    });
  }
});
