import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import type { Duplex } from "node:stream";

export interface Egress {
  /** For the API server's `--egress-selector-config-file`. */
  readonly configFile: string;
  /** Maps a Service's `ip:port` to a loopback port, or to nothing while the Service is down. */
  readonly routes: Map<string, () => number | undefined>;
  stop(): void;
}

/** Carries all that the API server dials (webhooks, kubelets, aggregated APIs), and connects to loopback only. */
export async function startEgress(dir: string): Promise<Egress> {
  const routes: Egress["routes"] = new Map();
  const tunnels = new Set<Duplex>();
  const server = createServer().on("connect", ({ url: target = "" }, client: Duplex) => {
    tunnels.add(client);
    client.on("error", () => client.destroy()).on("close", () => tunnels.delete(client));
    const port = Number(/^127\.0\.0\.1:(\d+)$/.exec(target)?.[1] ?? routes.get(target)?.());
    if (!(port > 0 && port < 65536)) {
      client.end("HTTP/1.1 502 Not reachable from the sandbox\r\n\r\n");
      return;
    }
    const upstream = connect(port, "127.0.0.1", () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(upstream).pipe(client);
    });
    upstream.on("error", () => client.destroy());
    client.on("close", () => upstream.destroy());
  });
  const udsName = join(dir, "egress.sock");
  await once(server.listen(udsName), "listening");

  const configFile = join(dir, "egress.json");
  const connection = { proxyProtocol: "HTTPConnect", transport: { uds: { udsName } } };
  const egressSelections = ["cluster", "controlplane"].map((name) => ({ name, connection }));
  const config = { apiVersion: "apiserver.k8s.io/v1beta1", kind: "EgressSelectorConfiguration", egressSelections };
  writeFileSync(configFile, JSON.stringify(config));
  return {
    configFile,
    routes,
    stop() {
      server.close();
      for (const tunnel of tunnels) tunnel.destroy();
    },
  };
}
