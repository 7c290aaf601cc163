// What both consoles' tests share: the browser, the agent, and the checks that every page must pass.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { after, afterEach } from "node:test";

/** @typedef {import("playwright-core").Page} Page */

/**
 * What console_test.go has set up.
 * @type {{agent: string, dir: string, policy: string, env: string[], emptyEnv: string[], chromium: string, tools: string,
 *   shots: string, receiverReturns: string, server: string, emptyServer: string, tokens: Record<string, string>}}
 */
export const scene = JSON.parse(process.env.SCENE ?? "");

const require = createRequire(`${scene.tools}/console/`);
/** @type {import("playwright-core")} */
const { chromium } = require("playwright-core");
const axeSource = readFileSync(require.resolve("axe-core/axe.min.js"), "utf8");

const browser = await chromium.launch({
  executablePath: scene.chromium,
  args: [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
const ending = new AbortController();
after(async () => {
  ending.abort();
  await browser.close();
});

/** @type {string[]} */
const faults = [];
afterEach(() => assert.deepEqual(faults.splice(0), []));

const desktop = { width: 1360, height: 900 };
export const phone = { width: 360, height: 740 };

/**
 * Opens a page in a new profile. A script's error, a dialog or a request to another origin fails the test.
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function open(url, options = {}) {
  const context = await browser.newContext({ viewport: desktop, ...options });
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (sent) => new URL(sent.url()).origin !== new URL(url).origin && faults.push(sent.url()));
  await page.goto(url);
  return page;
}

/**
 * Starts the agent in the project.
 * @param {string[]} args
 */
export function start(args, { input = "", env = scene.env } = {}) {
  const variables = Object.fromEntries(env.map((pair) => pair.split(/=(.*)/s, 2)));
  const child = spawn(scene.agent, args, { cwd: scene.dir, env: variables, signal: ending.signal });
  child.stdin.end(input);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  child.on("error", (error) => (output += error.message));
  /** @type {Promise<{status: number | null, output: string}>} */
  const ended = new Promise((resolve) => child.on("close", (status) => resolve({ status, output })));
  return { stdout: child.stdout, ended };
}

/**
 * Presses a link or a button that leads to another page, and waits for that page.
 * @param {Page} page
 * @param {"link" | "button"} role
 * @param {string | RegExp} name
 */
export async function press(page, role, name) {
  await Promise.all([page.waitForEvent("load"), page.getByRole(role, { name }).first().click()]);
}

/**
 * Opens pages from the navigation, and waits until each shows its text.
 * @param {Page} page
 * @param {Record<string, string>} texts by the page's name
 */
export async function visitEach(page, texts) {
  for (const [name, text] of Object.entries(texts)) {
    await press(page, "link", name);
    await shows(page, text);
  }
}

/**
 * Saves the decision on the page as a test case, which the policy must then pass.
 * @param {Page} page
 */
export async function checkDownloadedCase(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download as a test").click()]);
  await download.saveAs(`${scene.dir}/${download.suggestedFilename()}`);
  const { status, output } = await start(["test", "--config", scene.policy, download.suggestedFilename()]).ended;
  assert.equal(status, 0, output);
  assert.match(output, /1 passed/);
}

/**
 * Waits until the page shows some text.
 * @param {Page} page
 * @param {string | RegExp} text
 */
export async function shows(page, text) {
  try {
    await page.locator("main", { hasText: text }).waitFor();
  } catch {
    assert.fail(`${page.url()} does not show ${text}:\n${await page.locator("main").innerText()}`);
  }
}

/**
 * Holds the page to axe's rules and to the screen's width, in light, in dark and on a phone.
 * @param {Page} page
 * @param {string} name of its screenshots
 */
export async function inspect(page, name) {
  await page.evaluate(axeSource);
  const looks = /** @type {const} */ ([
    ["light", desktop, "light", {}],
    ["dark", desktop, "dark", { runOnly: ["color-contrast", "link-in-text-block"] }],
    ["phone", phone, "light", { runOnly: ["target-size", "scrollable-region-focusable"] }],
  ]);
  for (const [look, size, colorScheme, options] of looks) {
    await Promise.all([page.setViewportSize(size), page.emulateMedia({ colorScheme })]);
    if (scene.shots) await page.screenshot({ path: `${scene.shots}/${name}-${look}.png`, fullPage: true });
    const found = await page.evaluate(async (options) => {
      const { violations } = await Reflect.get(window, "axe").run({ ...options, resultTypes: ["violations"] });
      const tooWide = document.documentElement.scrollWidth > innerWidth;
      return [...violations, ...(tooWide ? [{ id: "wider than the screen", nodes: [{ html: "" }] }] : [])];
    }, options);
    faults.push(...found.map(({ id, nodes }) => `${name}, ${look}: ${id} ${nodes[0].html}`));
  }
  await page.setViewportSize(desktop);
}

/** The text is harmless if it is run, and shows whether a page has taken it for markup or let it reorder a line. */
export const hostile = `<img src=x onerror=alert(1)></code><script>alert(2)</script> \u202egnp.txt\u200b\u001b[2J`;

/**
 * Checks that a page shows the hostile text as it was sent, with its invisible characters spelled out.
 * @param {Page} page
 */
export async function showsHostileText(page) {
  await shows(page, String.raw`<img src=x onerror=alert(1)></code><script>alert(2)</script> \u202egnp.txt\u200b\x1b[2J`);
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.ok(!(await page.content()).includes("\u202e"));
}

/**
 * Has a site on another port of this host try to read the console and to act through it, in the viewer's own
 * browser. It is told the private path, which a real one would not know.
 * @param {Page} viewer on the page of a blocked call
 * @param {string} secret
 * @param {number} reboundStatus of a request with a wrong Host header
 */
export async function checkOtherSite(viewer, secret, reboundStatus) {
  const answer = { id: viewer.url().split("/").at(-1), answer: "allow" };
  const base = new URL((await viewer.locator("html").getAttribute("data-base")) ?? "", viewer.url()).href;
  let heard = "";
  const site = createServer((request, response) => {
    heard += JSON.stringify(request.headers);
    const fields = Object.entries(answer).map(([name, value]) => `<input name=${name} value=${value}>`);
    response.setHeader("Content-Type", "text/html");
    response.end(`<iframe src="${base}/"></iframe><form method=post action="${base}/answer">${fields.join("")}<button>Go`);
  }).listen(0, "127.0.0.1");
  await once(site, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (site.address());
  const page = await viewer.context().newPage();
  try {
    for (const path of ["/", "/-/", "/console/", "/console/-/"]) await page.goto(`http://127.0.0.1:${port}${path}`);
    assert.ok(!heard.includes(secret), "the cookie reached another port");
    assert.equal(page.frames()[1].url(), "chrome-error://chromewebdata/");
    const read = (/** @type {string} */ url) => fetch(url, { credentials: "include" }).then(() => true, () => false);
    assert.deepEqual([await page.evaluate(read, "/"), await page.evaluate(read, `${base}/decisions`)], [true, false]);
    await press(page, "button", "Go");
    await shows(page, "This request came from another site");
    // Its name may be made to point at the console's address. The browser then sends that name, and no cookie.
    const rebound = await page.goto(`${base.replace("127.0.0.1", "other-site.test")}/decisions`);
    assert.equal(rebound?.status(), reboundStatus);
  } finally {
    await page.close();
    site.close();
  }
}
