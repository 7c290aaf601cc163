// The pages of agent ui.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import {
  checkDownloadedCase, checkOtherSite, hostile, inspect, open, phone, press, scene, shows, showsHostileText, start,
  visitEach,
} from "./browser.mjs";

async function startConsole(env = scene.env) {
  const [line] = await once(start(["ui"], { env }).stdout, "data");
  return String(line).trim();
}

/**
 * Sends an event as Claude Code does, and returns the answer. Nothing runs the call.
 * @param {object} fields
 */
async function send(fields) {
  const event = { hook_event_name: "PreToolUse", session_id: "s", transcript_path: "/dev/null", cwd: scene.dir };
  return (await start(["hook", "--host", "claude-code"], { input: JSON.stringify({ ...event, ...fields }) }).ended).output;
}

const judge = (/** @type {string} */ command) => send({ tool_name: "Bash", tool_input: { command } });

/**
 * Returns the flags for a model that plays these replies.
 * @param {string} name
 * @param {object[]} replies
 */
function model(name, ...replies) {
  writeFileSync(`${scene.dir}/${name}.json`, JSON.stringify(replies));
  return ["--model", `script:${name}.json`];
}

// Its observer is away, so this takes a while.
const undelivered = send({
  hook_event_name: "PostToolUse",
  tool_name: "WebFetch",
  tool_input: { url: "https://example.com" },
  tool_response: "Example",
});
const link = await startConsole();
const page = await open(link);

test("the link signs in, and nothing else does", async () => {
  assert.ok(!page.url().includes("token"));
  const stranger = await open(page.url());
  await shows(stranger, "These pages need the whole URL");
  await inspect(stranger, "ui-no-secret");
  await stranger.close();
});

test("the overview leads to the decisions behind each number", async () => {
  await shows(page, /Rules that block most.*git-force-push.*Failing hooks.*ticket-check/s);
  await inspect(page, "ui-overview");
  await press(page, "link", "24 hours");
  await shows(page, "in the last 24 hours");
  await press(page, "link", "7 days");
  const rule = page.getByRole("link", { name: "git-reset-hard" });
  const count = Number(await rule.locator(".number").innerText());
  assert.ok(count > 0);
  await press(page, "link", "git-reset-hard");
  let rows = await page.locator("[data-row]").count();
  while (await page.getByRole("link", { name: "Older" }).count()) {
    await press(page, "link", "Older");
    rows += await page.locator("[data-row]").count();
  }
  assert.equal(rows, count);
});

test("decisions are filtered by the URL, and arrive live", async () => {
  await press(page, "link", "Decisions");
  await inspect(page, "ui-decisions");
  await page.getByLabel("Search").fill("onerror");
  await page.getByLabel("Verdict").selectOption("block");
  await press(page, "button", "Filter");
  assert.equal(new URL(page.url()).search, "?grep=onerror&decision=block");
  await shows(page, "No decisions match");
  assert.match(await judge(`git reset --hard # ${hostile}`), /deny/);
  await showsHostileText(page);
});

test("the keyboard alone opens a decision and allows it once", async () => {
  await page.keyboard.press("j");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await showsHostileText(page);
  await inspect(page, "ui-decision");
  await checkOtherSite(page, new URL(link).searchParams.get("token") ?? "", 403);
  await page.reload();
  assert.doesNotMatch(await page.locator("main").innerText(), /Allowed/);

  const focused = page.locator("button:focus", { hasText: "Allow once" });
  for (let presses = 0; !(await focused.count()); presses++) {
    assert.ok(presses < 20, "Tab does not reach the button");
    await page.keyboard.press("Tab");
  }
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await shows(page, /Allowed once by .* \(browser\)/);
  await press(page, "button", "Take it back");
  assert.match(await judge(`git reset --hard # ${hostile}`), /deny/);
  await press(page, "button", "Allow once");
  assert.doesNotMatch(await judge(`git reset --hard # ${hostile}`), /deny/);
  assert.match(await judge(`git reset --hard # ${hostile}`), /deny/);
});

test("a downloaded case passes agent test", () => checkDownloadedCase(page));

test("an event can be tried", async () => {
  await press(page, "link", "Try again");
  await press(page, "button", "Try the event");
  await shows(page, /block\s*The decision.*git-reset-hard/s);
  await page.getByLabel("Or a shell command").fill("npm install left-pad");
  await press(page, "button", "Try the command");
  await shows(page, /pass\s*The decision.*would block\s*new-dependencies/s);
  await inspect(page, "ui-try");
  await page.getByLabel("An event as JSON").fill("{ not JSON");
  await press(page, "button", "Try the event");
  await page.locator(".alert.block").waitFor();
  assert.equal(await page.getByLabel("An event as JSON").inputValue(), "{ not JSON");
});

test("keys lead to the hooks, and to what an observer would have blocked", async () => {
  await page.keyboard.press("?");
  await page.getByText("Next, previous row").waitFor();
  await page.keyboard.press("Escape");
  await Promise.all([page.waitForEvent("load"), page.keyboard.type("gh")]);
  await shows(page, /secrets.*rewrite.*agent.toml/s);
  await inspect(page, "ui-hooks");
  await press(page, "link", "new-dependencies");
  await shows(page, /Config.*go through review.*What it would have blocked.*npm install left-pad/s);
  await inspect(page, "ui-hook");
});

test("waiting calls are answered on a phone", async () => {
  const ask = (/** @type {string} */ name, /** @type {string} */ command) =>
    start(["-p", "Deploy.", "--yolo", "--ask-timeout", "5m",
      ...model(name, { tool: "Bash", input: { command } }, { when: "denied", text: "Refused." }, { text: "Done." })]);
  const small = await open(link, { viewport: phone, hasTouch: true, isMobile: true });
  await press(small, "link", "Approvals");
  await shows(small, "Nothing waits for an answer");
  const first = ask("first", "echo deploy/staging.yaml");
  await shows(small, "deploy/staging.yaml");
  const second = ask("second", `echo deploy/ '${hostile}'`);
  await showsHostileText(small);
  assert.equal(await small.locator("#waiting").innerText(), "2");
  await small.locator('[data-deadline$="min left"]').nth(1).waitFor();
  await press(page, "link", "Approvals");
  await inspect(page, "ui-approvals");

  await press(small, "button", "Allow once");
  assert.match((await first.ended).output, /Done\./);
  await page.locator(".ended button:disabled").first().waitFor();
  await press(small, "button", "Deny");
  assert.match((await second.ended).output, /Refused\./);
  await small.close();
});

test("a goal shows its turns, and is paused and cleared", async () => {
  const usage = { input_tokens: 41_200, output_tokens: 2_300 };
  const run = start(["goal", "set", "Checkout totals include tax, and the tests pass", "--yolo", "--turns", "10",
    "--tokens", "400000", "--cost", "5", "--gate", "true",
    ...model("goal", { price: "3,15" },
      { tool: "Write", input: { file_path: "tax.go", content: "package cart\n" } },
      { text: "I added a tax rate to the cart's total.", usage },
      { judge: { verdict: "continue", reason: "No test covers a cart with mixed rates." } },
      { text: "I added a test for mixed rates, which fails on rounding.", usage },
      { judge: { verdict: "continue", reason: "The new test fails." } },
      { text: "This reply never comes.", delay: "5m" })]);
  await press(page, "link", "Goals");
  await shows(page, "Checkout totals include tax");
  await inspect(page, "ui-goals");
  await press(page, "link", "Checkout totals");
  await shows(page, /Turn 3.*The new test fails.*Turn 1.*mixed rates.*of 400,000/s);
  await inspect(page, "ui-goal");
  await press(page, "button", "Pause");
  assert.equal((await run.ended).status, 4);
  await page.getByText("Clear…").click();
  await press(page, "button", "Clear the goal");
  await shows(page, /Cleared the goal.*cleared/s);
});

test("the outbox is retried", async () => {
  await undelivered;
  await press(page, "link", "Outbox");
  await shows(page, /audit-feed.*503/s);
  await inspect(page, "ui-outbox");
  await fetch(scene.receiverReturns);
  await press(page, "button", "Retry");
  await shows(page, /All its events were delivered.*The outbox is empty/s);
});

test("the theme can be chosen, and the live switch says when updates stop", async () => {
  const background = () => page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
  const light = await background();
  await press(page, "button", "Dark");
  assert.notEqual(await background(), light);
  await page.getByRole("button", { name: "Live" }).click();
  await page.getByRole("button", { name: "Paused" }).waitFor();
  await page.getByRole("button", { name: "Paused" }).click();
  await page.context().clearCookies();
  await page.getByRole("button", { name: "Signed out" }).waitFor();
});

test("each empty page says what to do, also without scripts", async () => {
  const fresh = await open(await startConsole(scene.emptyEnv), { javaScriptEnabled: false });
  await visitEach(fresh, {
    Decisions: "agent install",
    Approvals: "--ask-timeout",
    Hooks: "agent init",
    Goals: "agent goal set",
    Outbox: "There is nothing to do",
    Overview: "agent install",
  });
  await inspect(await open(fresh.url(), { storageState: await fresh.context().storageState() }), "ui-empty");
});
