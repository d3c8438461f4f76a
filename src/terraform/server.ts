/** Answers the provider's requests. */
import { once } from "node:events";
import { RolloutError } from "../lib/errors.ts";
import { apply, remove } from "./apply.ts";
import { errorsOf, withPlace } from "./diagnostics.ts";
import type { Forecaster } from "./forecast.ts";
import { importPool } from "./import.ts";
import { parseInputs, textOf } from "./inputs.ts";
import { Planner } from "./plan.ts";
import type { Call, Diagnostic, Request, Result } from "./protocol.ts";
import { read } from "./read.ts";
import type { Context } from "./state.ts";

type Handlers = Record<Exclude<Request["method"], "cancel">, (call: Call) => Result | Promise<Result>>;

/** A call that only reads has nothing to clean up, so Ctrl-C need not wait for a cloud that does not answer. */
async function unlessCancelled({ signal }: Call, reading: Promise<Result>): Promise<Result> {
  const result = await Promise.race([reading, once(signal, "abort").then(() => undefined)]);
  if (!result) throw new RolloutError("Interrupted", "The run was interrupted.");
  return result;
}

/** Returns the function that handles one request. It never rejects, because each error becomes a diagnostic. */
export function createServer(
  context: Context,
  forecaster: Forecaster,
  send: (message: object) => void,
): (request: Request) => Promise<void> {
  const planner = new Planner(context, forecaster);
  const running = new Map<number, AbortController>();
  const handlers: Handlers = {
    validate({ planned = {} }) {
      parseInputs(planned);
      return {};
    },
    plan: (call) => unlessCancelled(call, planner.plan(call)),
    apply: (call) => apply(context, call),
    read: (call) => unlessCancelled(call, read(context, call)),
    delete: (call) => remove(context, call),
    import: (call) => unlessCancelled(call, importPool(context, call)),
  };
  return async ({ id, method, ...request }) => {
    if (method === "cancel") return running.get(id)?.abort();
    const controller = new AbortController();
    running.set(id, controller);
    const diagnostics: Diagnostic[] = [];
    const attributes = request.planned ?? request.prior ?? {};
    let result: Result = {};
    try {
      result = await handlers[method]({
        ...request,
        signal: controller.signal,
        report: (...more) => diagnostics.push(...more),
        log(log) {
          if (running.has(id)) send({ id, log });
        },
      });
    } catch (error) {
      diagnostics.push(...errorsOf(textOf(attributes.name), error));
    }
    running.delete(id);
    send({ id, ...result, diagnostics: diagnostics.map((diagnostic) => withPlace(diagnostic, attributes)) });
  };
}
