// The pages of agent serve, with each kind of token.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import {
  checkDownloadedCase, checkOtherSite, hostile, inspect, open, phone, press, scene, shows, showsHostileText, start,
  visitEach,
} from "./browser.mjs";

let eventsSent = 0;

/**
 * Has the server judge an event, and returns the decision. Nothing runs the call.
 * @param {string} command
 */
async function judge(command, name = "PreToolUse") {
  const response = await fetch(`${scene.server}/v1/events`, {
    method: "POST",
    headers: { Authorization: `Bearer ${scene.tokens.events}` },
    body: JSON.stringify({ hook_event_name: name, tool_name: "Bash", tool_input: { command }, cwd: "/srv/shop" }),
  });
  assert.ok(response.ok);
  eventsSent++;
  return (await response.json()).decision;
}

const page = await open(`${scene.server}/console`);

/** @param {string} token */
async function signIn(token) {
  if (await page.getByRole("button", { name: "Sign out" }).count()) await press(page, "button", "Sign out");
  await page.goto(`${scene.server}/console`);
  await page.waitForURL(`${scene.server}/console`);
  await page.getByLabel("Token").fill(token);
  await press(page, "button", "Sign in");
}

async function takeReadmePicture() {
  const overview = page.url().replace(/approvals$/, "?span=30d");
  const storageState = await page.context().storageState();
  const sharp = await open(overview, { storageState, deviceScaleFactor: 1.5, viewport: { width: 1280, height: 860 } });
  await sharp.screenshot({ path: `${scene.shots}/readme.png` });
  await sharp.close();
}

test("away from loopback, a shared link opens after signing in", async () => {
  const link = `${scene.server.replace("127.0.0.1", "hooks.test")}/console/decisions?decision=ask`;
  const teammate = await open(link);
  await teammate.getByLabel("Token").fill(scene.tokens.read);
  await press(teammate, "button", "Sign in");
  assert.equal(teammate.url(), link);
  await shows(teammate, "A deployment needs a person");
  await press(teammate, "button", "Sign out");
  await shows(teammate, "Sign in");
  await teammate.close();
});

test("only a token that may read signs in", async () => {
  await signIn("not-a-token");
  await shows(page, "That token is not valid");
  await inspect(page, "serve-sign-in");
  await signIn(scene.tokens.events);
  await page.locator(".alert.block").waitFor();
  await signIn(scene.tokens.admin);
  await shows(page, /Blocks by person.*backend-1.*Blocks by repository/s);
  await inspect(page, "serve-overview");
});

test("a teammate's link opens in a browser that is signed in", async () => {
  await page.goto(`${scene.server}/console/decisions?decision=block&person=ci`, { waitUntil: "commit" });
  await shows(page, /ci · api/);
  await page.waitForLoadState();
  assert.doesNotMatch(await page.locator("#decisions").innerText(), /backend-1/);
  await inspect(page, "serve-decisions");
  await press(page, "link", /ci · api/);
  await shows(page, /Person\s*ci.*example.com\/shop\/api.*Reported by\s*laptops/s);
});

test("a block arrives live, and is allowed once", async () => {
  const command = `git push --force # ${hostile}`;
  await press(page, "link", "Decisions");
  assert.equal(await judge(command), "block");
  await showsHostileText(page);
  await press(page, "link", "onerror");
  await showsHostileText(page);
  await checkOtherSite(page, scene.tokens.admin, 401);
  assert.equal(await judge(command), "block");
  await checkDownloadedCase(page);
  await inspect(page, "serve-decision");
  await press(page, "button", "Allow once");
  assert.deepEqual([await judge(command), await judge(command)], ["pass", "block"]);
});

test("an ask that waits on a laptop is answered here", async () => {
  const replies = [{ tool: "Bash", input: { command: "echo deploy/staging.yaml" } }, { text: "Done." }];
  writeFileSync(`${scene.dir}/model.json`, JSON.stringify(replies));
  writeFileSync(`${scene.dir}/reporting.toml`, `include = ["${scene.policy}"]\n[report]\nserver = "${scene.server}"\n`);
  const flags = ["--yolo", "--config", "reporting.toml", "--ask-timeout", "5m", "--model", "script:model.json"];
  const run = start(["-p", "Deploy.", "--output-format", "stream-json", ...flags], {
    env: [...scene.env, `AGENT_TOKEN=${scene.tokens.events}`],
  });
  await press(page, "link", "Approvals");
  await Promise.race([shows(page, "A deployment needs a person"), run.ended.then(({ output }) => assert.fail(output))]);
  await inspect(page, "serve-approvals");
  if (scene.shots) await takeReadmePicture();
  const small = await open(page.url(), {
    viewport: phone, hasTouch: true, isMobile: true, storageState: await page.context().storageState(),
  });
  await press(small, "link", "PreToolUse");
  await shows(small, /The agent waits for an answer.*Person.*Machine.*Policy/s);
  await press(small, "link", "Approvals");
  await press(small, "button", "Allow once");
  await small.close();
  assert.match((await run.ended).output, /"deploy\/staging.yaml(\\n)?"/);
});

test("a hook is tried and rolled back", async () => {
  await press(page, "link", "Hooks");
  await inspect(page, "serve-hooks");
  await press(page, "link", "new-dependencies");
  await shows(page, /What it would have blocked.*npm install left-pad/s);
  await press(page, "link", "Hooks");
  await page.getByLabel("Or a shell command").fill("git reset --hard");
  await press(page, "button", "Try the command");
  await shows(page, /pass\s*The decision/);
  await press(page, "link", "guard");
  await page.getByText("Roll back…").click();
  await inspect(page, "serve-hook");
  await press(page, "button", "Roll back to version 1");
  await shows(page, /Version 3\s*current/);
  assert.equal(await judge("git reset --hard"), "block");
});

test("a read token sees the same, and has no buttons that act", async () => {
  await judge("ls", "PostToolUse");
  await signIn(scene.tokens.read);
  for (const path of [["Decisions", "git reset --hard"], ["Hooks"], ["guard"], ["Outbox"], ["Usage"], ["Audit"]]) {
    for (const name of path) await press(page, "link", name);
    assert.equal(await page.locator("main form[method=post], .alert.block").count(), 0, page.url());
  }
});

test("the outbox is retried", async () => {
  await signIn(scene.tokens.admin);
  await press(page, "link", "Outbox");
  await shows(page, /audit-feed.*Set aside.*404/s);
  await fetch(scene.receiverReturns);
  await press(page, "button", "Retry");
  await shows(page, "1 event is back in the queue");
  await page.mouse.move(0, 0); // a part under the pointer is not replaced
  await shows(page, "The outbox is empty");
});

test("another tenant sees none of it, and each empty page says what to do", async () => {
  await signIn(scene.tokens.neighbour);
  await visitEach(page, {
    Decisions: "[report]",
    Approvals: "--ask-timeout",
    Hooks: "PUT /v1/hooks/NAME",
    Outbox: "There is nothing to do",
    Usage: "POST /v1/events",
    Overview: "No decisions in the last 7 days",
  });
  await page.goto(`${page.url()}decisions/1`);
  await shows(page, "Not Found");
  await inspect(page, "serve-not-found");
});

test("the operator reads tenants, usage and the audit trail", async () => {
  await signIn(scene.tokens.operator);
  await shows(page, /engineering.*research/s);
  await press(page, "link", "engineering");
  await shows(page, /Hooks\s*3.*dashboard.*Ceiling.*concurrency\s*64/s);
  await inspect(page, "serve-tenant");
  await press(page, "link", "Its usage");
  await shows(page, /Model calls.*engineering/s);
  await inspect(page, "serve-usage");
  await press(page, "link", "Tenants");
  const events = page.locator("tr", { hasText: "engineering" }).locator("[data-label=Events]");
  assert.equal(await events.innerText(), String(eventsSent));
  await inspect(page, "serve-tenants");
  await press(page, "link", "Audit");
  await inspect(page, "serve-audit");
  await page.getByLabel("Action").fill("hook.rollback");
  await press(page, "button", "Filter");
  assert.equal(await page.locator("tbody tr").count(), 1);
  await page.getByLabel("Tenant", { exact: true }).fill("research");
  await press(page, "button", "Filter");
  await shows(page, "If you have set a filter, take it away");

  const empty = await open(`${scene.emptyServer}/console`);
  await empty.getByLabel("Token").fill(scene.tokens.emptyOperator);
  await press(empty, "button", "Sign in");
  await visitEach(empty, { Outbox: "There is nothing to do", Usage: "POST /v1/events", Tenants: "agent tenant add" });
});
