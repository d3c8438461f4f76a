/** MariaDB. On SQLite, concurrent requests fail, and the migrations of Neutron and Octavia do not run. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Daemon, startDaemon } from "../../../sandbox/daemon.ts";
import { untilListening } from "../listening.ts";
import { PYTHON_SCRIPTS, TOOLS } from "../paths.ts";
import { runPython } from "./python.ts";
import { databaseUrlOf, SERVICE_NAMES, type ServiceName } from "./settings.ts";

const MIGRATIONS: Record<ServiceName, readonly string[]> = {
  placement: ["db sync"],
  glance: ["db_sync"],
  neutron: ["upgrade heads"],
  nova: [
    "api_db sync",
    `cell_v2 map_cell0 --database_connection ${databaseUrlOf("nova_cell0")}`,
    "cell_v2 create_cell --name cell1",
    "db sync",
  ],
  cinder: ["db sync"],
  octavia: ["upgrade head"],
};

async function startMariaDb(dir: string): Promise<Daemon> {
  // Without the grant tables anyone may connect, but only this network namespace has the port.
  const flags = [
    ...["--no-defaults", "--user=root", `--datadir=${join(dir, "mariadb")}`, `--socket=${join(dir, "mariadb.sock")}`],
    ...["--bind-address=127.0.0.1", "--skip-grant-tables", "--skip-name-resolve", "--character-set-server=utf8mb3"],
    ...["--innodb-file-per-table=0", "--innodb-log-file-size=16M", "--max-connections=500"],
    `--pid-file=${join(dir, "mariadb.pid")}`,
  ];
  const daemon = startDaemon("mariadbd", flags, { logFile: join(dir, "mariadb.log") });
  await untilListening(daemon, "127.0.0.1", 3306);
  return daemon;
}

async function migrate(dir: string, name: ServiceName): Promise<void> {
  const program = ["neutron", "octavia"].includes(name) ? `${name}-db-manage` : `${name}-manage`;
  for (const step of MIGRATIONS[name]) await runPython(dir, program, `--config-file=${name}.conf`, ...step.split(" "));
}

async function buildTemplate(dir: string, template: string): Promise<void> {
  const data = join(dir, "mariadb");
  await mkdir(data);
  const mariadb = await startMariaDb(dir);
  await runPython(dir, "python", "-m", "create_databases", ...SERVICE_NAMES, "nova_api", "nova_cell0");
  await Promise.all(SERVICE_NAMES.map((name) => migrate(dir, name)));
  // Only a clean shutdown leaves files that can be copied.
  process.kill(Number(await readFile(join(dir, "mariadb.pid"), "utf8")), "SIGTERM");
  await mariadb.crashed.catch(() => undefined);
  await mkdir(dirname(template), { recursive: true });
  // A rename is atomic, so no later run finds half a template.
  const copy = await mkdtemp(`${template}-`);
  await cp(data, copy, { recursive: true });
  await rename(copy, template).catch(() => rm(copy, { recursive: true }));
}

/** The migrations take half a minute of CPU, so their result is kept for as long as the services' versions stay. */
export async function startDatabase(dir: string): Promise<void> {
  const pins = await readFile(join(PYTHON_SCRIPTS, "requirements.txt"));
  const template = join(TOOLS, "database-templates", createHash("sha256").update(pins).digest("hex").slice(0, 16));
  if (existsSync(template)) await cp(template, join(dir, "mariadb"), { recursive: true });
  else await buildTemplate(dir, template);
  await startMariaDb(dir);
}
