// tests/typescript/test_client.py starts `afterword serve` on a scripted model, and runs these tests against it.

import { Client, type ClientOptions, type Scope } from "afterword-client";

export const { AFTERWORD_URL: url, AFTERWORD_KEY: key } = process.env;
if (!url) throw new Error("run these tests with `pytest tests/typescript`, which starts their server");

export const connect = (options: ClientOptions = {}) => new Client({ url, key, ...options });
export const client = connect();
export const newUser = () => ({ tenant_id: "acme", user_id: crypto.randomUUID() });

/** The user's memories, once the session `s1` has been read. */
export async function remembered(scope: Scope): Promise<string[]> {
  const { tenant_id, user_id, group } = scope;
  const close = { type: "close", tenant_id, user_id, memory_group: group, session_id: "s1" } as const;
  await client.publish({ events: [close], wait: true });
  return (await client.listMemories(scope)).memories.map((each) => each.text).sort();
}
