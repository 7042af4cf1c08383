import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { inspect } from "node:util";
import { BufferedPublisher, NotTakenBack, type PublisherOptions, type Unsent } from "afterword-client";
import { client, connect, newUser, remembered } from "./rig.js";

const PATIENCE_MS = 120_000;

/** A publisher whose way to the real server can be cut. `failed` settles at the first call that meets the cut. */
function rig(options: PublisherOptions = {}) {
  const unsent: Unsent[] = [];
  const network = { down: false, answersToLose: 0 };
  let noteFailure = () => {};
  const failed = new Promise<void>((resolve) => {
    noteFailure = resolve;
  });
  async function unreliable(url: string, init: RequestInit) {
    const response = network.down ? undefined : await fetch(url, init);
    if (response && network.answersToLose-- <= 0) return response;
    setImmediate(noteFailure);
    throw new TypeError("fetch failed");
  }
  const onUnsent = (each: Unsent) => unsent.push(each);
  const publisher = new BufferedPublisher(connect({ fetch: unreliable }), { onUnsent, ...options });
  return { publisher, network, failed, unsent, user: newUser() };
}

test("a retry after a lost answer adds nothing", async () => {
  const { publisher, network, user } = rig();
  network.answersToLose = 1;
  publisher.addTurn(user, "s1", "user", "I keep bees.");
  await publisher.close(PATIENCE_MS);
  assert.deepEqual([publisher.sent, publisher.unsent, publisher.waiting], [1, 0, 0]);
  assert.deepEqual(await remembered(user), ["Keeps bees"]);
  assert.equal((await client.listMemories(user)).memories[0]?.sources.length, 1);
});

test("of edits in one millisecond the last holds, and a delete with no id takes nothing", async () => {
  const { publisher, unsent, user } = rig();
  publisher.addTurn(user, "s1", "user", "I keep bees.", { turn_id: "t1" });
  publisher.addTurn(user, "s1", "user", "I play chess.", { turn_id: "t2" });
  for (const pet of ["hens", "goats", "cats", "ducks"])
    publisher.editTurn(user, "s1", "t1", "user", `I keep ${pet}.`);
  publisher.deleteTurn(user, "s1", "t2");
  publisher.deleteTurn(user, "s1", undefined as unknown as string);
  await publisher.close(PATIENCE_MS);
  assert.deepEqual(await remembered(user), ["Keeps ducks"]);
  assert.deepEqual(
    unsent.map((each) => each.reason),
    ["missing_turn"],
  );
});

test("an event that gets a whole request refused is reported alone", async () => {
  const { publisher, unsent, user } = rig();
  publisher.addTurn(user, "s1", "user", "I keep bees.");
  publisher.addTurn({ ...user, tenant_id: "globex" }, "s1", "user", "I keep hens.");
  publisher.addTurn(user, "s1", "user", "I play chess.");
  assert.equal(publisher.addTurn(user, "s1", "user", "x".repeat(5 * 2 ** 20)), false);
  await publisher.close(PATIENCE_MS);
  assert.deepEqual(
    unsent.map((each) => each.reason),
    ["too_large", "forbidden"],
  );
  assert.deepEqual(await remembered(user), ["Keeps bees", "Plays chess"]);
});

test("a delete outlasts an outage and a full buffer that turns do not", async () => {
  const { publisher, network, failed, unsent, user } = rig({ retryMs: 0, maxEvents: 1 });
  publisher.addTurn(user, "s1", "user", "I keep bees.", { turn_id: "t1" });
  await publisher.drain(PATIENCE_MS);
  assert.deepEqual(await remembered(user), ["Keeps bees"]);
  network.down = true;
  publisher.addTurn(user, "s1", "user", "I play chess.");
  publisher.addTurn(user, "s1", "user", "I play go.");
  assert.equal(publisher.deleteSession(user, "s1"), true);
  await failed;
  network.down = false;
  await publisher.close(PATIENCE_MS);
  assert.deepEqual(
    unsent.map((each) => each.reason),
    ["buffer_full", "no_answer"],
  );
  assert.deepEqual(await remembered(user), []);
});

test("closing rejects with the edits that nobody took, and logs no text", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  for (const onUnsent of [undefined, () => Promise.reject(new Error("the disk is full"))]) {
    const { publisher, network, user } = rig({ onUnsent });
    network.down = true;
    publisher.addTurn(user, "s1", "user", "I keep bees.");
    publisher.editTurn(user, "s1", "t1", "user", "I keep hens.");
    const error = await publisher.close(0).catch((each) => each);
    assert.ok(error instanceof NotTakenBack);
    assert.deepEqual(
      error.events.map((each) => each.content),
      ["I keep hens."],
    );
    assert.doesNotMatch(inspect([error, warn.mock.calls.map((each) => each.arguments)]), /I keep/);
    assert.equal(publisher.addTurn(user, "s1", "user", "Hello"), false);
    assert.deepEqual([publisher.sent, publisher.unsent, publisher.waiting], [0, 3, 0]);
  }
});

test("a process that ends without closing sends what waits, or says what it lost", () => {
  const run = (ending: string) => {
    const program = `
      import { BufferedPublisher } from "afterword-client";
      import { connect, newUser } from "${new URL("rig.js", import.meta.url)}";
      let calls = 0;
      const publisher = new BufferedPublisher(
        connect({ fetch: (url, init) => (calls++ ? fetch(url, init) : Promise.reject(new TypeError())) }),
      );
      publisher.deleteSession(newUser(), "s1");
      process.on("exit", () => console.log(publisher.sent));
      ${ending}`;
    return spawnSync(process.execPath, ["--input-type=module", "--eval", program], { encoding: "utf8" });
  };
  assert.equal(run("").stdout, "1\n");
  assert.match(run("process.exit()").stderr, /\(delete\) was not sent/);
});
