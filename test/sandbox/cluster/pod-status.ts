import type { Pod } from "./kinds.ts";

export type PodState = "starting" | "ready" | "crashing" | "succeeded" | "failed" | "killed";

const PHASES = {
  starting: "Running",
  ready: "Running",
  crashing: "Running",
  succeeded: "Succeeded",
  failed: "Failed",
  killed: "Failed",
};

function containerState(state: PodState, now: string): object {
  switch (state) {
    case "crashing":
      return { waiting: { reason: "CrashLoopBackOff", message: "back-off restarting failed container" } };
    case "succeeded":
      return { terminated: { exitCode: 0, reason: "Completed", finishedAt: now } };
    case "failed":
      return { terminated: { exitCode: 1, reason: "Error", finishedAt: now } };
    case "killed":
      return { terminated: { exitCode: 143, reason: "Error", finishedAt: now } };
    default:
      return { running: { startedAt: now } };
  }
}

/** The status patch with which a kubelet reports this state. */
export function podStatus(pod: Pod, state: PodState, { ip, restarts }: { ip: string; restarts: number }): object {
  const now = new Date().toISOString();
  const ready = state === "ready";
  const condition = (type: string, holds: boolean): object => {
    const status = holds ? "True" : "False";
    const before = pod.status?.conditions?.find((known) => known.type === type && known.status === status);
    const lastTransitionTime = before?.lastTransitionTime ?? now;
    return { type, status, reason: holds ? null : "ContainersNotReady", lastTransitionTime };
  };
  return {
    phase: PHASES[state],
    startTime: pod.status?.startTime ?? now,
    ...(!pod.status?.podIP && { podIP: ip, podIPs: [{ ip }] }),
    conditions: [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
    containerStatuses: pod.spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: "",
      ready,
      started: state === "starting" || ready,
      restartCount: restarts,
      state: containerState(state, now),
      ...(restarts > 0 && { lastState: { terminated: { exitCode: 1, reason: "Error", finishedAt: now } } }),
    })),
  };
}
