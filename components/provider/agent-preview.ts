import type { PoolInspection } from "../../src/service/index.ts";
import { printable } from "../../src/reports/escape.ts";
import type { PoolSpec } from "../../src/config/schema/pool.ts";
import type { LogLine } from "./reporter.ts";
import { describeImage, formatImage } from "../../src/engine/model/template-image.ts";
import { withReason } from "../../src/reports/problem.ts";

const describePool = (image: string, flavor: string, size: number | string): string =>
  `image ${image}, flavor ${flavor}, size ${size}`;

/** Describes a pool that the agent runs. No forecast is possible, because this process may not reach Kubernetes. */
export function agentPreview(spec: PoolSpec, live: PoolInspection | undefined): LogLine[] {
  const { name, image, flavor = "", size, maxSize } = spec;
  const { agentWarnings = [], drift = [], imageDrift = [], nodesDown = [], journal, imageId = image } = live ?? {};
  const applied = journal?.settled;
  const from = applied ? ` from ${describePool(describeImage(applied), applied.flavor.name, applied.size)}` : "";
  const to = describePool(
    formatImage(imageId, live?.image?.imageName),
    flavor,
    maxSize === undefined ? size : `${size} to ${maxSize}`,
  );
  const lines = [
    `The agent takes pool ${name}${from} to ${to}.`,
    "There is no forecast without Kubernetes. The agent checks budgets, room and quota before it changes anything.",
    ...drift.concat(imageDrift, nodesDown).map((text) => withReason(text, "DriftDetected")),
    ...agentWarnings,
  ];
  return [{ kind: agentWarnings.length > 0 ? "warning" : "info", text: printable(lines.join("\n")) }];
}
