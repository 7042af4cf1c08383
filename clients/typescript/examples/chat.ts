// A streaming chat that remembers you. Each line of standard input is a turn.
//
//   npm ci && npm run build && CHAT_MODEL=gpt-6-luna node build/examples/chat.js

import { createInterface } from "node:readline";
import { ApiError, BufferedPublisher, Client } from "afterword-client";
import OpenAI from "openai";

const { AFTERWORD_URL, AFTERWORD_KEY, CHAT_MODEL } = process.env;
if (!CHAT_MODEL) throw new Error("set CHAT_MODEL");

const openai = new OpenAI();
const client = new Client({ url: AFTERWORD_URL, key: AFTERWORD_KEY, timeoutMs: 10_000 });
const publisher = new BufferedPublisher(client);
const user = { tenant_id: "acme", user_id: "u1" };
const session = crypto.randomUUID();
const history: OpenAI.ChatCompletionMessageParam[] = [
  { role: "system", content: "You are a helpful assistant." },
];

/** In an outage the chat goes on without memory. A wrong key throws. */
async function recall(text: string): Promise<string> {
  try {
    const block = await client.context({ ...user, query: text.slice(-4000) });
    return block.memories.length ? `${block.text}\n\n` : "";
  } catch (error) {
    if (error instanceof ApiError && error.passing) return "";
    throw error;
  }
}

for await (const text of createInterface({ input: process.stdin })) {
  if (!text.trim()) continue;
  publisher.addTurn(user, session, "user", text);
  // The block goes with this request alone, so a memory that is forgotten is not sent again.
  const asked = { role: "user", content: (await recall(text)) + text } as const;
  const chunks = await openai.chat.completions.create({
    model: CHAT_MODEL,
    messages: [...history, asked],
    stream: true,
  });
  let reply = "";
  for await (const chunk of chunks) {
    const piece = chunk.choices[0]?.delta.content ?? "";
    process.stdout.write(piece);
    reply += piece;
  }
  process.stdout.write("\n");
  // One turn for the whole reply, not one for each piece.
  publisher.addTurn(user, session, "assistant", reply);
  history.push({ role: "user", content: text }, { role: "assistant", content: reply });
}
publisher.closeSession(user, session);
await publisher.close();
