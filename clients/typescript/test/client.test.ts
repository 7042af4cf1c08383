import assert from "node:assert/strict";
import { test } from "node:test";
import { ApiError, BufferedPublisher, Client } from "afterword-client";
import { client, connect, newUser, remembered } from "./rig.js";

test("a memory is published, found, corrected and forgotten, with no optional field given", async () => {
  const user = newUser();
  await client.publish({
    events: [{ ...user, session_id: "s1", role: "user", content: "I live in Porto." }],
  });
  assert.deepEqual(await remembered(user), ["Lives in Porto"]);
  assert.match((await client.context(user)).text, /Lives in Porto/);
  const [found] = (await client.search({ ...user, query: "Lives in Porto" })).memories;
  assert.ok(found);
  const [corrected] = (await client.correct({ ...user, id: found.id, content: "Lives in Faro" })).memories;
  assert.equal(corrected?.text, "Lives in Faro");
  await client.forget({ ...user, id: corrected.id });
  assert.deepEqual(await remembered(user), []);
});

test("ids and text travel as they are, and lists are repeated in the URL", async () => {
  const user = { tenant_id: "acme", user_id: `a+b &user_id=é#/${crypto.randomUUID()}` };
  await client.remember({ ...user, content: "I keep bees \ud83d", namespace: "work", tags: { n: 1 } });
  await client.remember({ ...user, content: "I play chess" });
  const { memories } = await client.listMemories({ ...user, namespace: ["work", "default"] });
  assert.deepEqual(
    memories.map((each) => each.user_id),
    [user.user_id, user.user_id],
  );
  assert.equal(
    (await client.listMemories({ ...user, namespace: ["work"], tags: ["n=2"] })).memories.length,
    0,
  );
});

test("neither an odd id nor an unknown field widens a deletion", async () => {
  const user = newUser();
  await client.remember({ ...user, content: "I keep bees" });
  for (const id of ["", ".", "..", "../memories", "%2e", "?", undefined as unknown as string]) {
    await assert.rejects(client.forget({ ...user, id }), { reason: "invalid_request" });
  }
  // @ts-expect-error
  await assert.rejects(client.eraseUser({ ...user, session_id: "s1" }), {
    status: 422,
    message: /session_id/,
  });
  // @ts-expect-error
  await assert.rejects(client.search({ ...user, query: "bees", filter: "x" }), {
    status: 422,
    message: /filter/,
  });
  assert.deepEqual(await remembered(user), ["I keep bees"]);
});

test("a failure gives its reason, and says whether it may pass", async () => {
  await assert.rejects(connect({ key: "awk_wrong" }).me(), { reason: "unauthorized", passing: false });
  const answering = (status: number, text: string) =>
    connect({ fetch: async () => new Response(text, { status }) });
  await assert.rejects(answering(502, "<html>").me(), { reason: "unexpected_answer", passing: true });
  await assert.rejects(answering(200, "<html>").me(), { reason: "unexpected_answer", passing: false });
  const unreachable = connect({ fetch: () => Promise.reject(new TypeError("fetch failed")) });
  await assert.rejects(
    unreachable.me(),
    (error) => error instanceof ApiError && error.status === 0 && error.passing,
  );
  await assert.rejects(client.me({}, { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.throws(() => new Client({ url: "localhost:8420" }), /http:\/\/HOST/);
});

test("a token reaches its own user alone", async () => {
  const user = newUser();
  const own = connect({ key: (await client.createToken(user)).token });
  assert.equal((await own.me()).user_id, user.user_id);
  await assert.rejects(own.context(newUser()), { status: 403, reason: "forbidden" });
});

test("a profile gives what was stated outright, and lists filter by attribute", async () => {
  const user = newUser();
  await client.remember({ ...user, attribute: "plan", value: "pro" });
  await client.remember({ ...user, content: "I keep bees" });
  const { plan } = await client.profile(user);
  const { memories } = await client.listMemories({ ...user, attribute: "plan" });
  assert.deepEqual(
    plan?.map((each) => [each.value, each.memory_id]),
    memories.map((each) => ["pro", each.id]),
  );
  assert.equal(memories.length, 1);
});

test("a chat is listed, and its changes are followed with a cursor", async () => {
  const user = newUser();
  await client.publish({ events: { ...user, session_id: "s1", role: "user", content: "I play chess." } });
  assert.deepEqual(await remembered(user), ["Plays chess"]);
  const { sessions } = await client.listSessions(user);
  assert.deepEqual(
    sessions.map((each) => [each.session_id, each.turns]),
    [["s1", 1]],
  );
  const { changes, cursor } = await client.changes(user);
  const [added] = changes;
  assert.deepEqual([changes.length, added?.change, added?.session_id], [1, "added", "s1"]);
  await client.forget({ ...user, id: `${added?.memory_id}` });
  assert.deepEqual(
    (await client.changes({ ...user, cursor })).changes.map((each) => each.change),
    ["removed"],
  );
});

test("what is said in a group is its members' to read, and what is private stays so", async () => {
  const [ana, ben, group] = [newUser(), newUser(), crypto.randomUUID()];
  const publisher = new BufferedPublisher(client);
  publisher.addTurn({ ...ana, group }, "s1", "user", "I keep bees.");
  await publisher.close();
  assert.deepEqual(await remembered({ ...ana, group }), ["Keeps bees"]);
  await client.remember({ ...ana, content: "I play chess" });
  const member = connect({ key: (await client.createToken({ ...ben, group })).token });
  const asked = { ...ben, group, query: "Who keeps bees, and who plays chess?" };
  const { text } = await member.context(asked);
  assert.match(text, /bees/);
  assert.doesNotMatch(text, /chess/);
  await assert.rejects(member.context({ ...ben, group: [group, "other"] }), { status: 403 });
  assert.deepEqual((await client.listGroups(ana)).groups, [group]);
  assert.deepEqual((await client.eraseUser(ana)).groups, [group]);
  assert.deepEqual((await member.context(asked)).memories, []);
});
