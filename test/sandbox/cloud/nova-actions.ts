import { z } from "zod";
import type { Server } from "../servers.ts";
import type { Compute } from "./compute.ts";
import { ok, parseBody, Refusal, type Reply, type Request } from "./http.ts";
import { imageRefusal } from "./image-fit.ts";
import { metadataSchema, withinMetadataQuota } from "./nova-metadata.ts";
import { requireUnlocked, since, userDataSchema } from "./nova-requests.ts";
import { consoleLines, serverDetail, taskState, type View, vmState } from "./nova-views.ts";

interface Target {
  readonly compute: Compute;
  readonly view: View;
  readonly server: Server;
}

const ACCEPTED = { status: 202 };

function requireState(
  { compute, server }: Target,
  action: string,
  vmStates: readonly string[],
  tasks: string[] = [],
): void {
  requireUnlocked(compute, server);
  const refuse = (state: string): never => {
    throw new Refusal(409, `Cannot '${action}' instance ${server.id} while it is in ${state}`);
  };
  if (!vmStates.includes(vmState(server))) refuse(`vm_state ${vmState(server)}`);
  const task = taskState(server);
  if (task !== null && !tasks.includes(task)) refuse(`task_state ${task}`);
  if (server.bootId === "") throw new Refusal(409, `Instance ${server.id} is not ready`);
}

function stop(target: Target): Reply {
  const { compute, server } = target;
  requireState(target, "stop", ["active", "error"]);
  compute.servers.shutDown(server.id);
  return ACCEPTED;
}

function start(target: Target): Reply {
  const { compute, server } = target;
  requireState(target, "start", ["stopped"]);
  compute.servers.start(server.id);
  return ACCEPTED;
}

function reboot(target: Target, request: Request): Reply {
  const { compute, server } = target;
  const type = z.enum(["HARD", "Hard", "hard", "SOFT", "Soft", "soft"]);
  const hard = /hard/i.test(parseBody(request, z.strictObject({ reboot: z.strictObject({ type }) })).reboot.type);
  if (hard) requireState(target, "reboot", ["active", "stopped", "error"], ["reboot_started", "reboot_started_hard"]);
  else requireState(target, "reboot", ["active"]);
  compute.servers.reboot(server.id, { hard });
  return ACCEPTED;
}

function rebuild(target: Target, request: Request): Reply {
  const { compute, view, server } = target;
  const schema = z.strictObject({
    imageRef: z.guid(),
    // A new name is not simulated.
    name: z.literal(server.name).optional(),
    metadata: metadataSchema.optional(),
    adminPass: z.string().optional(),
    preserve_ephemeral: z.boolean().optional(),
    "OS-DCF:diskConfig": z.enum(["AUTO", "MANUAL"]).optional(),
    description: since(view, 19, z.string().max(255).nullable()),
    user_data: since(view, 57, userDataSchema.nullable()),
  });
  const { imageRef, metadata, user_data } = parseBody(request, z.strictObject({ rebuild: schema })).rebuild;
  requireState(target, "rebuild", ["active", "stopped", "error"]);
  const image = compute.inventory.findImage(imageRef);
  if (!image) throw new Refusal(400, "Cannot find image for rebuild");
  const placement = compute.placement(server);
  const keepsDisk = placement?.volumeBacked === true && view.minor < 93;
  if (keepsDisk && image.id !== server.imageId) {
    const reason = "Unable to rebuild with a different image for a volume-backed server.";
    throw new Refusal(400, `Image ${image.id} is unacceptable: ${reason}`);
  }
  const refusal = imageRefusal(image, server.flavor, placement?.volumes.find(({ boots }) => boots)?.sizeGiB);
  if (refusal) throw refusal;
  if (placement && metadata) placement.metadata = withinMetadataQuota(metadata);
  for (const volume of compute.volumes.of(server.id)) if (volume.boots) volume.image = image;
  const { behaviour } = keepsDisk ? server : image;
  compute.servers.rebuild(server.id, { imageId: image.id, behaviour, userData: user_data === null ? "" : user_data });
  return { ...ACCEPTED, body: { server: serverDetail(view, server, compute) } };
}

function consoleOutput({ server }: Target, request: Request): Reply {
  const options = z.strictObject({ length: z.coerce.number().nullish() });
  const length = parseBody(request, z.object({ "os-getConsoleOutput": options }))["os-getConsoleOutput"].length ?? -1;
  if (server.bootId === "") throw new Refusal(409, `Instance ${server.id} is not ready`);
  const lines = consoleLines(server);
  return ok({ output: lines.slice(length < 0 ? 0 : Math.max(0, lines.length - length)).join("\n") });
}

function lock({ compute, view, server }: Target, request: Request): Reply {
  const options = z.object({ locked_reason: z.string().min(1).max(255).optional() }).nullable();
  const reason = view.minor < 73 ? undefined : parseBody(request, z.object({ lock: options })).lock?.locked_reason;
  if (!compute.isLocked(server)) compute.setLock(server, { by: "owner", reason });
  return ACCEPTED;
}

function unlock({ compute, server }: Target): Reply {
  if (compute.placement(server)?.lock?.by === "admin") {
    throw new Refusal(
      403,
      "Policy doesn't allow os_compute_api:os-lock-server:unlock:unlock_override to be performed.",
    );
  }
  compute.setLock(server, undefined);
  return ACCEPTED;
}

const ACTIONS = new Map<string, (target: Target, request: Request) => Reply>([
  ["os-stop", stop],
  ["os-start", start],
  ["reboot", reboot],
  ["rebuild", rebuild],
  ["lock", lock],
  ["unlock", unlock],
  ["os-getConsoleOutput", consoleOutput],
]);

export function act(target: Target, request: Request): Reply {
  const name = Object.keys(parseBody(request, z.looseObject({}))).join();
  const action = ACTIONS.get(name);
  if (!action) throw new Refusal(400, `There is no such action: ${name}`);
  return action(target, request);
}
