/** Ways to name a cluster, in the same form as the clouds. */
import { stringify } from "yaml";
import { PRIVATE_HOST } from "./servers.ts";

/** Prints its arguments as tokens, the next one on each run. */
const PLUGIN = `#!/bin/sh
runs=0; [ -f "$RUNS" ] && read runs < "$RUNS"; echo $((runs + 1)) > "$RUNS"; shift $runs
printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s","expirationTimestamp":"%s"}}' "$1" "$EXPIRY"
`;

export const clusterCases = (at) => {
  const trusted = { server: at.https, "certificate-authority-data": btoa(at.ca) };
  const config = (cluster = {}, user = { token: "t" }, name = "a") => ({
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { ...trusted, ...cluster } }],
    users: [{ name, user }],
  });
  const marked = (mark, name = "a") => config({ server: `${at.https}/${mark}` }, { token: mark }, name);
  const one = (cluster, user?, files = {}, env = {}) => ({
    files: { "k/config": stringify(config(cluster, user)), ...files },
    env: { KUBECONFIG: "~/k/config", ...env },
  });
  const text = (content) => ({ files: { config: content }, env: { KUBECONFIG: "~/config" } });
  const two = (first, second, files = {}) => ({
    files: { "1/config": stringify(first), "2/config": stringify(second), empty: "", ...files },
    env: { KUBECONFIG: "~/missing:~/empty::../1/config:~/2/config:~/1/config" },
  });
  const caFile = { "certificate-authority-data": undefined, "certificate-authority": "ca.pem" };
  const plugin = (expiry, args) => {
    const env = [{ name: "EXPIRY", value: expiry }];
    const exec = {
      apiVersion: "client.authentication.k8s.io/v1",
      command: "./bin/login",
      args,
      env,
      interactiveMode: "Never",
    };
    return one({}, { exec }, { "k/bin/login": PLUGIN });
  };
  const clean = stringify(config());
  return {
    "~/.kube/config": { files: { ".kube/config": stringify(marked("home")) } },
    "KUBECONFIG before the home folder": one({}, undefined, { ".kube/config": stringify(marked("home")) }),
    "the same names in two files": two(marked("first"), marked("second")),
    "two current contexts": two(marked("first"), marked("second", "b")),
    "a current context in the later file alone": two(
      { ...marked("first"), "current-context": "" },
      marked("second", "b"),
    ),
    "a user whose later twin has more": two(marked("first"), config({}, { token: "t", as: "root" })),
    "parts in two folders, each with relative paths": two(
      { ...config(caFile), users: null },
      { users: config({}, { "client-certificate": "c.pem", "client-key": "../k.pem" }).users },
      { "1/ca.pem": at.ca, "2/c.pem": at.client.cert, "k.pem": at.client.key },
    ),
    "a context that is asked for": { ...two(marked("first"), marked("second", "b")), context: "b" },
    "a context that does not exist": { ...one({}), context: "b", refused: /no context "b"/ },
    "one name twice in a file": {
      ...text(stringify({ ...config(), clusters: [...marked("x").clusters, ...marked("y").clusters] })),
      refused: /two clusters named "a"/,
    },
    JSON: text(JSON.stringify(config(), null, "\t")),
    "a BOM and CRLF": text(`\uFEFF${clean.replaceAll("\n", "\r\n")}`),
    "UTF-16": text(Buffer.from(`\uFEFF${clean}`, "utf16le")),
    "two documents": text(`---\n${clean}---\n${stringify(marked("second"))}`),
    "two files joined with cat": text(clean + stringify(marked("second", "b"))),
    "merge keys": text(`x: &x { token: merged }\n${clean.replace("token: t", "<<: *x")}`),
    "a path prefix": one({ server: `${at.https}/k8s/clusters/c-1/` }),
    "a key pair as data": one(
      {},
      { "client-certificate-data": btoa(at.client.cert), "client-key-data": btoa(at.client.key) },
    ),
    "a token file beside a token": one({}, { token: "old", tokenFile: "token" }, { "k/token": "fresh\r\n" }),
    "a password": one({}, { username: "ann", password: "pw" }),
    impersonation: one({}, { token: "t", as: "deployer", "as-groups": ["a", "b"] }),
    "plain HTTP": one({ server: at.http }),
    "a plugin beside the file": plugin("2049-01-01T00:00:00Z", ["first", "second"]),
    "a plugin whose token has expired": { ...plugin("2020-01-01T00:00:00Z", Array(9).fill("stale")), reruns: true },
    "an auth-provider": { ...one({}, { "auth-provider": { name: "none" } }), refused: /exec plugin/ },
    "tls-server-name": one({ "tls-server-name": PRIVATE_HOST }),
    "no CA": { ...one({ "certificate-authority-data": undefined }), refused: /TLS with .* failed/ },
    "another CA": { ...one({ "certificate-authority-data": btoa(at.otherCa) }), refused: /TLS with .* failed/ },
    "insecure-skip-tls-verify: yes": text(
      clean.replace(/certificate-authority-data: .*/, "insecure-skip-tls-verify: yes"),
    ),
    "an http proxy-url": one({ server: at.hidden, "proxy-url": at.proxy }, undefined, {}, { HTTPS_PROXY: at.deadEnd }),
    "a socks5 proxy-url": one({ server: at.hidden, "proxy-url": at.socks }),
    HTTPS_PROXY: one({ server: at.hidden }, undefined, {}, { HTTPS_PROXY: at.proxy, https_proxy: at.deadEnd }),
    "HTTPS_PROXY, which is not for loopback": one({}, undefined, {}, { HTTPS_PROXY: at.deadEnd }),
  };
};
