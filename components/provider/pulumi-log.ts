/**
 * Logs on a resource's own row. Pulumi documents no way for a dynamic provider to do so, so this falls back to
 * printing.
 */
import { createRequire } from "node:module";
import type * as Grpc from "@grpc/grpc-js";
import type * as Services from "@pulumi/pulumi/proto/engine_grpc_pb.js";
import type * as Messages from "@pulumi/pulumi/proto/engine_pb.js";
import { ROLLOUT_TYPE } from "../../src/config/resource-types.ts";
import type { LogLine, LogWriter } from "./reporter.ts";

const DEADLINE_MS = 5000;
const LOOPBACK_ADDRESS = /^(127\.0\.0\.1|localhost|\[::1\]):\d+$/;

type Log = (urn: string, line: LogLine) => Promise<void>;

/**
 * Returns the URN of the parent NodePool, whose row has room for a status. A terminal cuts each row at its width, and
 * the rollout's own row starts with its diff.
 */
const statusRowOf = (urn: string): string => urn.replace(`$${ROLLOUT_TYPE}::`, "::");

function connect(address: string): Log {
  // This loads the SDK's own copy of gRPC, because the SDK's client rejects credentials made by any other copy.
  const require = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi"));
  const { credentials, Metadata } = require("@grpc/grpc-js") as typeof Grpc;
  const { EngineClient } = require("./proto/engine_grpc_pb.js") as typeof Services;
  const { LogRequest, LogSeverity } = require("./proto/engine_pb.js") as typeof Messages;
  const client = new EngineClient(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  return (urn, { kind, text }) => {
    const request = new LogRequest()
      .setUrn(urn)
      .setMessage(text)
      .setSeverity(kind === "warning" ? LogSeverity.WARNING : LogSeverity.INFO)
      .setEphemeral(kind === "status");
    return new Promise((resolve, reject) => {
      const options = { deadline: Date.now() + DEADLINE_MS };
      client.log(request, new Metadata(), options, (error) => (error ? reject(error) : resolve()));
    });
  };
}

/** `address` is that of Pulumi's engine, which passes it as the provider process's last argument. */
export function createPulumiLog(
  address: string,
  print: (text: string) => void,
): (urn: string, pool: string) => LogWriter {
  let usable = LOOPBACK_ADDRESS.test(address);
  let log: Log | undefined;
  return (urn, pool) => async (line) => {
    try {
      if (usable) await (log ??= connect(address))(line.kind === "status" ? statusRowOf(urn) : urn, line);
    } catch {
      usable = false;
    }
    if (!usable) print(`${pool}: ${line.kind === "warning" ? "warning: " : ""}${line.text}`);
  };
}
