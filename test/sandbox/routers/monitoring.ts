import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serve } from "../cloud/http.ts";
import { freePort, startDaemon } from "../daemon.ts";
import { until } from "../until.ts";

export interface Monitor {
  readonly url: string;
  stop(): Promise<void>;
}

/** The config is written as JSON, which is valid YAML. */
async function start(program: string, parent: string, config: object, flags: readonly string[]): Promise<Monitor> {
  const dir = mkdtempSync(join(parent, `${program}-`));
  const address = `127.0.0.1:${await freePort()}`;
  writeFileSync(join(dir, "config.yml"), JSON.stringify(config));
  const args = ["--config.file=config.yml", `--web.listen-address=${address}`, ...flags];
  const daemon = startDaemon(program, args, { cwd: dir, logFile: join(dir, `${program}.log`) });
  const url = `http://${address}`;
  const isReady = (): Promise<boolean> =>
    fetch(`${url}/-/ready`).then(
      ({ ok }) => ok,
      () => false,
    );
  await Promise.race([daemon.crashed, until(program, isReady)]);
  return { url, stop: () => daemon.stop() };
}

/** A real Alertmanager that notifies nobody, and opens no gossip port. */
export function startAlertmanager(dir: string): Promise<Monitor> {
  const config = { route: { receiver: "nobody" }, receivers: [{ name: "nobody" }] };
  return start("alertmanager", dir, config, ["--storage.path=data", "--cluster.listen-address="]);
}

/** A real Prometheus that scrapes the text from `metrics`. Its first scrape comes some five seconds later. */
export async function startPrometheus(dir: string, metrics: () => string): Promise<Monitor> {
  const headers = { "Content-Type": "text/plain; version=0.0.4" };
  const exporter = await serve({ metrics: () => ({ status: 200, body: metrics(), headers }) });
  const job = { job_name: "sandbox", static_configs: [{ targets: [new URL(exporter.url).host] }] };
  const config = { global: { scrape_interval: "250ms" }, scrape_configs: [job] };
  try {
    const prometheus = await start("prometheus", dir, config, ["--storage.tsdb.path=data"]);
    return { url: prometheus.url, stop: () => prometheus.stop().finally(() => exporter.stop()) };
  } catch (error) {
    await exporter.stop();
    throw error;
  }
}
