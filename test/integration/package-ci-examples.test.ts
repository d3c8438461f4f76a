import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { parse } from "yaml";

const ROOT = join(import.meta.dirname, "../..");
const MARKER = "<!-- node-rollout-plan -->";
const PLAN = `${MARKER}\n## Ready`;

const example = (name) => join(ROOT, "examples/ci", name);
const run = (program, args, options) =>
  new Promise((resolve) =>
    execFile(program, args, options, (error, out, err) => resolve({ code: error?.code ?? 0, output: out + err })),
  );

const BOT = { user: { login: "github-actions[bot]" }, author: { id: 1 } };
const PERSON = { user: { login: "reviewer" }, author: { id: 2 } };
const COMMENTS = ["/repos/team/infra/issues/7/comments", "/projects/9/merge_requests/7/notes"];
const UPDATE = /^(?:PATCH \/repos\/team\/infra\/issues\/comments|PUT \/projects\/9\/merge_requests\/7\/notes)\/(\d+)$/;

/** The comment routes of GitHub's and GitLab's APIs. */
async function answer(request, comments) {
  const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
  if (request.headers.authorization !== "Bearer token") return undefined;
  if (pathname === "/user") return BOT.author;
  const [, id] = UPDATE.exec(`${request.method} ${pathname}`) ?? [];
  if (id) return Object.assign(comments[id], await json(request));
  if (!COMMENTS.includes(pathname)) return undefined;
  if (request.method === "POST") return comments.push({ ...BOT, id: comments.length, ...(await json(request)) });
  const [page, size] = [searchParams.get("page"), searchParams.get("per_page")];
  return comments.slice((page - 1) * size, page * size);
}

describe("the CI examples, with stand-ins for the programs and the host", () => {
  let comments;
  let cwd;
  let url;
  const server = createServer(async (request, response) => {
    const body = await answer(request, comments);
    response.writeHead(body ? 200 : 403).end(JSON.stringify(body));
  });
  const posted = () => comments.filter(({ author }) => author === BOT.author).map(({ body }) => body);

  before(async () => {
    await once(server.listen(0, "127.0.0.1"), "listening");
    url = `http://127.0.0.1:${server.address().port}`;
    cwd = mkdtempSync(join(tmpdir(), "node-rollout-ci-"));
    mkdirSync(join(cwd, "node_modules/.bin"), { recursive: true });
    symlinkSync(ROOT, join(cwd, "node_modules/pulumi-node-rollout"));
    const install = (path, script) => writeFileSync(join(cwd, path), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    install("pulumi", 'exit "${PREVIEW_EXIT:-0}"');
    install("node_modules/.bin/node-rollout", 'printf %s "$PLAN_TEXT"; exit "${PLAN_EXIT:-0}"');
  });
  beforeEach(() => {
    comments = Array.from({ length: 120 }, (_, id) => ({ ...PERSON, id, body: PLAN }));
  });
  after(() => {
    server.close();
    rmSync(cwd, { recursive: true });
  });

  function shell(lines, variables) {
    const PATH = [cwd, dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter);
    return run("sh", ["-ec", lines.join("\n")], { cwd, env: { PATH, STACK: "prod", PLAN_TEXT: PLAN, ...variables } });
  }

  function gitlab(variables = {}) {
    const { script } = parse(readFileSync(example("gitlab.yml"), "utf8"))["rollout-plan"];
    const request = { CI_MERGE_REQUEST_PROJECT_ID: "9", CI_MERGE_REQUEST_IID: "7" };
    return shell(script, { GITLAB_CI: "true", GITLAB_TOKEN: "token", CI_API_V4_URL: url, ...request, ...variables });
  }

  function github(variables = {}) {
    const { steps } = parse(readFileSync(example("github.yml"), "utf8")).jobs.plan;
    const lines = steps.slice(-3).map((step) => step.run);
    const request = { GITHUB_REPOSITORY: "team/infra", PULL_REQUEST: "7" };
    return shell(lines, { GITHUB_TOKEN: "token", GITHUB_API_URL: url, ...request, ...variables });
  }

  it("have a workflow that actionlint accepts", async () => {
    assert.deepEqual(await run(join(ROOT, ".tools/bin/actionlint"), [example("github.yml")], {}), {
      code: 0,
      output: "",
    });
  });

  for (const job of [github, gitlab]) {
    it(`keep one comment up to date on ${job.name}, however many others there are`, async () => {
      assert.deepEqual(await job(), { code: 0, output: "" });
      assert.deepEqual(await job({ PLAN_TEXT: `${PLAN} again` }), { code: 0, output: "" });
      assert.deepEqual(posted(), [`${PLAN} again`]);
    });
  }

  const failures = [
    ["a blocked plan", { PLAN_TEXT: `${MARKER}\n## Blocked`, PLAN_EXIT: "2" }, /Blocked/],
    ["a plan that could not be made", { PLAN_TEXT: "", PLAN_EXIT: "1" }, /^<!--.*\n\*\*No plan could be made/],
    ["a failed preview", { PREVIEW_EXIT: "255" }, /^<!--.*\n.*preview` failed.*\n\n## Ready/],
  ];
  for (const [what, variables, text] of failures) {
    it(`post ${what}, and fail the job`, async () => {
      assert.equal((await gitlab(variables)).code, 1);
      assert.match(posted()[0], text);
    });
  }

  it("say so when the token is refused", async () => {
    const { code, output } = await github({ GITHUB_TOKEN: "expired" });
    assert.equal(code, 1);
    assert.match(output, /answered 403\. Check that the token may write comments/);
  });
});
