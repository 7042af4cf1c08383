import type { Schemas } from "./generated.js";

export { Client, type ClientOptions } from "./client.js";
export { ApiError } from "./errors.js";
export {
  BufferedPublisher,
  NotTakenBack,
  type PublisherOptions,
  type Scope,
  type TurnOptions,
  type Unsent,
} from "./publisher.js";
export type { CallOptions } from "./route.js";
export type { Schemas };
export type Memory = Schemas["Memory"];
export type Event = Schemas["Event"];
