// Prints "Memory updated" for each change event, with KafkaJS and its defaults.
//
//   npm ci && npm run build && AFTERWORD_KAFKA_BOOTSTRAP=127.0.0.1:9092 node build/examples/changes.js

import type { Schemas } from "afterword-client";
import { Kafka, logLevel } from "kafkajs";

const { AFTERWORD_KAFKA_BOOTSTRAP = "127.0.0.1:9092", AFTERWORD_TOPIC_PREFIX = "afterword" } = process.env;

const kafka = new Kafka({ brokers: AFTERWORD_KAFKA_BOOTSTRAP.split(","), logLevel: logLevel.ERROR });
const consumer = kafka.consumer({ groupId: `notices-of-${AFTERWORD_TOPIC_PREFIX}` });
await consumer.subscribe({ topic: `${AFTERWORD_TOPIC_PREFIX}.changes`, fromBeginning: true });
await consumer.run({
  eachMessage: async ({ message }) => {
    const { change, user_id, session_id }: Schemas["Change"] = JSON.parse(`${message.value}`);
    console.log(`Memory updated: ${JSON.stringify({ change, user_id, session_id })}`);
  },
});
