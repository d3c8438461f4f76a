import assert from "node:assert/strict";
import { OutputTail } from "../../../src/hooks/output.ts";
import { hookDisplayName, hookSecretsOf } from "../../../src/hooks/redaction.ts";
import { hook } from "./fixtures.ts";

function quote(text, secrets = []) {
  const output = new OutputTail();
  output.add(Buffer.from(text));
  return output.excerpt(secrets);
}

describe("what is said about a hook", () => {
  const names = [
    [{ run: ["./out.sh", "hunter2"] }, "./out.sh"],
    [{ run: ["./out.sh hunter2"] }, "./out.sh"],
    [{ shell: "curl -u me:hunter2" }, 'sh -c "curl …"'],
    [{ shell: "PW=hunter2 ./out.sh" }, "sh -c"],
    [{ http: { url: "https://me:hunter2@chat.test/hunter2?a=hunter2" } }, "POST https://chat.test"],
  ];
  for (const [written, name] of names) {
    it(`names ${JSON.stringify(written)} as ${name}`, () => assert.equal(hookDisplayName(hook(written)), name));
  }

  const url = "https://chat.test";
  const secrets = [
    ["its own variables", { run: ["x"], env: { WEBHOOK: "hunter22" } }],
    ["inherited variables with telling names", { run: ["x"] }, { OS_PASSWORD: "hunter22" }],
    ["one line of a longer secret", { run: ["x"] }, { SSH_KEY: "begin\nhunter22\nend" }],
    ["options with telling names", { run: ["x", "-v", "--token", "hunter22"] }],
    ["a header on a command line", { shell: "curl -H 'Authorization: Bearer hunter22' x" }],
    ["headers", { http: { url, headers: { Authorization: "Bearer hunter22" } } }],
    ["a URL's password", { http: { url: "https://me:hunter%322@chat.test" } }],
    ["a URL's query", { http: { url: `${url}?sig=hunter22` } }],
  ];
  for (const [what, written, env = {}] of secrets) {
    it(`masks ${what}`, () => {
      const ordinary = { OS_AUTH_URL: "refused", HOME: "refused" };
      assert.equal(
        quote("refused hunter22", hookSecretsOf(hook(written), { ...ordinary, ...env })),
        "  refused [secret]",
      );
    });
  }

  it("masks all of a long secret on the command line", () => {
    const token = `${"a1-b2_".repeat(1500)}end`;
    assert.equal(
      quote(`refused ${token}`, hookSecretsOf(hook({ run: ["x", "--token", token] }), {})),
      "  refused [secret]",
    );
  });

  it("masks a secret's base64, also within a longer text", () => {
    const secrets = hookSecretsOf(hook({ run: ["x"], env: { TOKEN: "hunter22hunter22" } }), {});
    assert.equal(quote(btoa("hunter22hunter22"), secrets), "  [secret]");
    for (const user of ["a:", "me:", "ops:"]) {
      assert.match(quote(btoa(`${user}hunter22hunter22\n`), secrets), /^ {2}\S{0,6}\[secret\]\S{0,7}$/);
    }
  });

  it("quotes the last ten lines, without colours", () => {
    const lines = Array.from({ length: 50_000 }, (_, index) => `\u001b[31mline ${index}\u001b[0m\r\n`);
    assert.deepEqual(
      quote(lines.join("")).split("\n"),
      Array.from({ length: 10 }, (_, index) => `  line ${49_990 + index}`),
    );
  });

  it("leaves no part of a secret where the output was cut", () => {
    const secret = "z".repeat(4999) + "!";
    assert.doesNotMatch(quote(secret.repeat(100), [secret]), /[z!]/);
    assert.doesNotMatch(quote(secret + ".".repeat(990), [secret]), /[z!]/);
  });
});
