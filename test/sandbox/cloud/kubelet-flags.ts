import type { ServerRequest } from "../servers.ts";

function listAfter(flag: string, userData: string): string[] {
  const uses = userData.matchAll(new RegExp(`--${flag}[= ]["']?([\\w./=:,-]+)`, "g"));
  return [...uses].flatMap(([, list = ""]) => list.split(",")).filter((entry) => entry !== "");
}

/** User data is not run. These two flags are looked for anywhere in it, and reach the kubelet. */
export function kubeletFlags(userData: string): Pick<ServerRequest, "nodeLabels" | "nodeTaints"> {
  const labels = listAfter("node-labels", userData).map((entry) => entry.split("="));
  return {
    nodeLabels: Object.fromEntries(labels.map(([key = "", value = ""]) => [key, value])),
    nodeTaints: listAfter("register-with-taints", userData).map((entry) => {
      const [pair = "", effect = "NoSchedule"] = entry.split(":");
      const [key = "", value] = pair.split("=");
      return { key, value: value === "" ? undefined : value, effect };
    }),
  };
}
