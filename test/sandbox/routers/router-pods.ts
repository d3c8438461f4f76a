import { createServer, type Server as Listener } from "node:http";
import { type Cluster, isServing, nodeNameOf, type Pod } from "../cluster/index.ts";
import type { Server, Servers } from "../servers.ts";

/** A pod with this annotation listens on that port of its server, as one on the host's network does. */
export const LISTEN_PORT = "sandbox/listen-port";

/** Each answer is delayed, so that requests are always under way when a router dies. */
const ANSWER_MS = 100;

/**
 * Gives each such pod a real HTTP listener, which answers with its node's name.
 * It opens once the pod is Ready, and cuts its connections as soon as the pod is deleted or the server loses power.
 * Returns the function that closes them all.
 */
export function serveRouterPods({ pods }: Pick<Cluster, "pods">, servers: Servers): () => void {
  const open = new Map<string, { readonly listener: Listener; readonly server: Server }>();
  const close = (uid: string): void => {
    open.get(uid)?.listener.close().closeAllConnections();
    open.delete(uid);
  };
  const observe = (pod: Pod, gone: boolean): void => {
    const { uid, annotations } = pod.metadata;
    const port = annotations?.[LISTEN_PORT];
    if (port === undefined) return;
    if (gone || !isServing(pod)) return close(uid);
    const server = servers.list().findLast((candidate) => nodeNameOf(candidate) === pod.spec?.nodeName);
    if (open.has(uid) || server?.status !== "ACTIVE" || server.deleting) return;
    const listener = createServer((_request, response) =>
      setTimeout(() => response.end(nodeNameOf(server)), ANSWER_MS),
    );
    open.set(uid, { listener: listener.listen(Number(port), server.address), server });
  };
  const cutPower = ({ id }: Server): void => {
    for (const [uid, { server }] of open) if (server.id === id) close(uid);
  };
  for (const pod of pods.list()) observe(pod, false);
  const unsubscribe = pods.subscribe(observe);
  servers.on("poweredOff", cutPower);
  return () => {
    unsubscribe();
    servers.off("poweredOff", cutPower);
    for (const uid of open.keys()) close(uid);
  };
}
