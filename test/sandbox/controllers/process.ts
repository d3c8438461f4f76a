import type { Cache } from "../cluster/cache.ts";
import type { Pod } from "../cluster/index.ts";

export interface Deed {
  readonly action: "grow" | "shrink" | "reboot" | "replace";
  readonly group?: string;
  readonly node?: string;
}

export type Report = (deed: Deed) => void;

export interface Process {
  step(): Promise<void>;
}

/** Runs a program in the oldest running pod of an app, as its leader. A new pod starts it afresh, on its own arguments. */
export function inPod(pods: Cache<Pod>, app: string, start: (args: string[]) => Promise<Process> | Process): Process {
  let leader: { uid: string; process: Process } | undefined;
  return {
    async step() {
      const running = pods
        .list()
        .filter(({ metadata, status }) => metadata.labels?.app === app && status?.phase === "Running");
      if (!running.some(({ metadata }) => metadata.uid === leader?.uid)) leader = undefined;
      if (leader) return leader.process.step();
      const [pod] = running;
      const { command = [], args = [] } = pod?.spec?.containers[0] ?? {};
      if (pod) leader = { uid: pod.metadata.uid, process: await start([...command, ...args]) };
    },
  };
}
