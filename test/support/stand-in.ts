/** Answers for the OpenStack provider in the guard's test program. Each step is keyed like "create Instance". */
import { once } from "node:events";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { json } from "node:stream/consumers";
import type { Stack } from "../sandbox/pulumi/stack.ts";

export const GUARD_PROGRAM = join(import.meta.dirname, "../e2e/guard-program");

export async function startStandIn(stack: Stack, steps) {
  const server = createServer(async (request, response) => {
    const call = await json(request);
    const step = steps[`${call.step} ${call.kind}`] ?? (() => Promise.reject(new Error("It was changed in place.")));
    await step(call).then(
      (id) => response.end(id),
      (error) => response.writeHead(500).end(String(error)),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const PATH = [join(GUARD_PROGRAM, "bin"), stack.variables.PATH].join(delimiter);
  return { env: { PATH, STAND_IN_URL: `http://127.0.0.1:${server.address().port}` }, close: () => server.close() };
}
