import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { stringify } from "yaml";
import { loadKubeconfig } from "../../../../src/clients/kubernetes/kubeconfig/load.ts";
import { restConfigOf } from "../../../../src/clients/kubernetes/kubeconfig/rest-config.ts";
import { proxyFor } from "../../../../src/clients/kubernetes/kubeconfig/proxy.ts";
import { connectKubernetes } from "../../../../src/clients/kubernetes/index.ts";
import { ConfigError } from "../../../../src/lib/errors.ts";
import { selfSigned } from "../../../sandbox/cluster/certificate.ts";
import { kubeconfigFor } from "./fake-server.ts";

describe("a kubeconfig", () => {
  const server = "https://127.0.0.1:1";
  const pair = selfSigned("localhost");
  let dir: string;
  before(() => (dir = mkdtempSync(join(tmpdir(), "kubeconfig-"))));
  after(() => rmSync(dir, { recursive: true }));

  function write(name, content) {
    const path = join(dir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }
  const load = (given, env = {}, context?) => restConfigOf(loadKubeconfig(given, env), context, env);

  it("merges KUBECONFIG so that the first definition wins, each with its own folder", () => {
    write("first/ca.pem", pair.cert);
    const clusters = [{ name: "test", cluster: { server: `${server}/first/`, "certificate-authority": "ca.pem" } }];
    const first = write("first/config", stringify({ "current-context": "test", clusters, users: null }));
    const later = JSON.parse(kubeconfigFor({ server }, { token: "later" }));
    const second = write("second/config", stringify({ ...later, "current-context": "other" }));
    const KUBECONFIG = [join(dir, "missing"), write("empty", ""), first, "", second].join(delimiter);
    const profile = load(undefined, { KUBECONFIG });
    assert.deepEqual([profile.server, profile.tls.ca, profile.user.token], [`${server}/first`, pair.cert, "later"]);
  });

  it("prefers what is given to KUBECONFIG, and that to the home folder", () => {
    write(".kube/config", kubeconfigFor({ server: `${server}/home` }));
    const env = { HOME: dir, KUBECONFIG: write("variable", kubeconfigFor({ server: `${server}/variable` })) };
    assert.equal(load(undefined, { HOME: dir }).server, `${server}/home`);
    assert.equal(load(undefined, env).server, `${server}/variable`);
    assert.equal(load("~/.kube/config", env).server, `${server}/home`);
    assert.equal(load(kubeconfigFor({ server }), env).server, server);
  });

  it("may come from Windows", () => {
    const text = `\uFEFF${stringify(JSON.parse(kubeconfigFor({ server }))).replaceAll("\n", "\r\n")}`;
    assert.equal(load(write("windows", text)).server, server);
  });

  const SECRET = "hunter2-hunter2";
  const withUser = (user) => kubeconfigFor({ server }, user);
  const invalid = [
    ["none at all", undefined, /none was given/],
    ["a missing file", "/nowhere/config", /no file exists at \/nowhere\/config/],
    ["a folder", tmpdir(), /cannot be read \(EISDIR\)/],
    ["a line of YAML taken for a path", `token: ${SECRET}`, /no file exists at that path/],
    ["encoded text taken for a path", SECRET.repeat(30), /no file exists at that path/],
    ["broken YAML", `users:\n- token: ${SECRET}\n   x: [`, /not valid YAML at line \d/],
    ["a value taken for an alias", `users:\n- token: *${SECRET}\n`, /not valid YAML/],
    ["a value of the wrong type", withUser({ token: [SECRET] }), /Correct users.0.user.token/],
    ["another kind of file", "clouds:\n  prod: {}\n", /has no contexts/],
    ["a context with no cluster", kubeconfigFor({}).replace('"cluster":"test"', '"cluster":"x"'), /cluster "x"/],
    ["no server", kubeconfigFor({}), /no usable server/],
    ["a damaged CA", kubeconfigFor({ server, "certificate-authority-data": SECRET }), /is damaged/],
    ["a missing CA file", kubeconfigFor({ server, "certificate-authority": "/nowhere/ca" }), /\/nowhere\/ca \(ENOENT/],
    [
      "a CA beside insecure-skip-tls-verify",
      kubeconfigFor({ server, "certificate-authority-data": btoa(pair.cert), "insecure-skip-tls-verify": true }),
      /Remove one/,
    ],
    [
      "a key that does not fit",
      withUser({ "client-certificate-data": btoa(pair.cert), "client-key-data": btoa(selfSigned("x").key) }),
      /client-key that fits/,
    ],
    ["an auth-provider", withUser({ "auth-provider": { config: { "id-token": SECRET } } }), /exec plugin/],
    ["a bad proxy", kubeconfigFor({ server, "proxy-url": `ftp://me:${SECRET}@proxy.test` }), /proxy-url is not usable/],
    ["an unknown context", withUser({}), /no context "prod". Give one of: test/, "prod"],
  ];
  for (const [what, kubeconfig, expected, context] of invalid) {
    it(`is refused for ${what}, with no secret in the message`, async () => {
      const options = { kubeconfig, context, env: {}, signal: new AbortController().signal, identity: "test" };
      const error = await connectKubernetes(options).catch((thrown) => thrown);
      assert.ok(error instanceof ConfigError);
      assert.equal(error.fieldErrors[0].path, context ? "context" : "kubeconfig");
      assert.match(error.message, expected);
      assert.doesNotMatch(error.message, /hunter2/);
    });
  }
});

describe("the choice of a proxy", () => {
  const cases = [
    ["https://api.corp.test", "", true],
    ["http://api.corp.test", "", false],
    ["https://localhost:6443", "", false],
    ["https://[::1]:6443", "", false],
    ["https://api.corp.test", "*", false],
    ["https://api.corp.test", "other.test, CORP.test", false],
    ["https://api.corp.test", "*.corp.test", false],
    ["https://corp.test", ".corp.test", true],
    ["https://notcorp.test", "corp.test", true],
    ["https://corp.test", "corp.test:443", false],
    ["https://corp.test:6443", "corp.test:443", true],
    ["https://192.0.2.7:6443", "192.0.2.0/24", false],
    ["https://192.0.2.7:6443", "192.0.2.8,192.0.2.128/25,192.0.2.0/99", true],
    ["https://[2001:db8::1]", "2001:db8::/32", false],
  ];
  for (const [server, no_proxy, proxied] of cases) {
    it(`goes ${proxied ? "through HTTPS_PROXY" : "direct"} to ${server} with no_proxy "${no_proxy}"`, () => {
      const proxy = proxyFor(new URL(server), undefined, { HTTPS_PROXY: "proxy.test:3128", no_proxy });
      assert.equal(proxy?.href, proxied ? "http://proxy.test:3128/" : undefined);
    });
  }

  it("obeys proxy-url whatever the variables say", () => {
    const proxy = proxyFor(new URL("https://localhost"), "socks5://localhost:1080", { NO_PROXY: "*" });
    assert.equal(proxy.href, "socks5://localhost:1080");
  });
});
