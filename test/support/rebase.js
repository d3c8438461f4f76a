// An update hook for simulated servers. It logs the node, and takes the steps that its arguments name.
import { appendFileSync } from "node:fs";

const { NODE_ROLLOUT_NODE: node, NODE_ROLLOUT_VERSION: version } = process.env;
const [log, machinesUrl, ...steps] = process.argv.slice(2);

appendFileSync(log, `${node}\n`);
const body = JSON.stringify({ osImage: `Sandbox Linux ${version}`, node: version === "bad" ? "not-ready" : undefined });
for (const step of steps) await fetch(`${machinesUrl}/${node}/${step}`, { method: "POST", body });
