// Stands in for pulumi-language-nodejs beside a CLI that came without it. It only starts processes:
// programs, providers and policy packs all run on Pulumi's own SDK.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import grpc from "@grpc/grpc-js";
import services from "@pulumi/pulumi/proto/language_grpc_pb.js";
import messages from "@pulumi/pulumi/proto/language_pb.js";
import plugin from "@pulumi/pulumi/proto/plugin_pb.js";
import "./save-compile-cache.cjs";

/** The SDK's exit code for a failure that it has already shown to the user. */
const ALREADY_REPORTED = 32;

// The CLI passes its flags first and the engine's address last.
const engineAddress = process.argv.at(-1) ?? "";

function startSdkCommand(name: string, args: string[], cwd: string, env: object): ChildProcessWithoutNullStreams {
  const script = createRequire(join(cwd, "/")).resolve(`@pulumi/pulumi/cmd/${name}`);
  return spawn(process.execPath, [...process.execArgv, script, ...args], { cwd, env: { ...process.env, ...env } });
}

function startProgram(request: messages.RunRequest): ChildProcessWithoutNullStreams {
  const info = request.getInfo();
  const cwd = info?.getProgramDirectory() ?? request.getPwd();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: engineAddress,
    organization: request.getOrganization(),
    project: request.getProject(),
    stack: request.getStack(),
    "root-directory": info?.getRootDirectory() ?? cwd,
    pwd: cwd,
    parallel: request.getParallel(),
    "dry-run": request.getDryrun(),
  };
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${String(value)}`);
  return startSdkCommand("run", [...args, info?.getEntryPoint() ?? ".", ...request.getArgsList()], cwd, {
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: String(info?.getOptions()?.toJavaScript().typescript !== false),
  });
}

const run: grpc.handleUnaryCall<messages.RunRequest, messages.RunResponse> = (call, respond) => {
  const program = startProgram(call.request);
  program.stdin.end();
  program.stdout.pipe(process.stdout);
  program.stderr.pipe(process.stderr);
  program.once("close", (code, signal) => {
    const response = new messages.RunResponse();
    if (code === ALREADY_REPORTED) response.setBail(true);
    else if (code !== 0) response.setError(`The program exited with ${String(code ?? signal)}.`);
    respond(null, response);
  });
};

/** Newer CLIs start policy packs this way, older ones through pulumi-analyzer-policy. */
const runPlugin: grpc.handleServerStreamingCall<messages.RunPluginRequest, messages.RunPluginResponse> = (call) => {
  const { request } = call;
  if (request.getKind() !== "analyzer") throw new Error("The sandbox's Node host runs no plugins but policy packs.");
  const folder = request.getInfo()?.getProgramDirectory() ?? request.getPwd();
  const env = request.getEnvList().map((entry) => entry.split(/=(.*)/s, 2) as [string, string]);
  const pack = startSdkCommand("run-policy-pack", [...request.getArgsList(), folder], folder, Object.fromEntries(env));
  pack.stdout.on("data", (chunk: Buffer) => call.write(new messages.RunPluginResponse().setStdout(chunk)));
  pack.stderr.on("data", (chunk: Buffer) => call.write(new messages.RunPluginResponse().setStderr(chunk)));
  pack.once("close", (code) => {
    call.write(new messages.RunPluginResponse().setExitcode(code ?? 1));
    call.end();
  });
  call.once("cancelled", () => pack.kill());
};

const answer =
  <Response>(response: Response): grpc.handleUnaryCall<unknown, Response> =>
  (_call, respond) =>
    respond(null, response);

const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
// The calls left out answer "unimplemented", which the CLI takes as an older host.
server.addService(services.LanguageRuntimeService, {
  getPluginInfo: answer(new plugin.PluginInfo()),
  getRequiredPlugins: answer(new messages.GetRequiredPluginsResponse()),
  run,
  runPlugin,
});
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(port);
});

// Standard input closes when the CLI dies. The CLI made this process a group leader, so its children go with it.
process.stdin.on("end", () => process.kill(-process.pid, "SIGKILL")).resume();
