/** `npm run image`: assembles the agent's container image, with no Docker engine and no root. */
import { rmSync } from "node:fs";
import { writeAgentImage } from "./image/agent-image.ts";

const LAYOUT = ".node-rollout/image";

rmSync(LAYOUT, { recursive: true, force: true });
const { reference, manifest } = await writeAgentImage(LAYOUT);
console.log(`The image ${reference} (${manifest.digest}) is in ${LAYOUT}, as an OCI layout. To push it:`);
console.log(`  skopeo copy oci:${LAYOUT} docker://REGISTRY/${reference}`);
