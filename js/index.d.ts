export type Mode = "replay" | "offline" | "record" | "rerecord" | "accept" | "drift" | "off";

/** The keys of `"replayer"` in package.json. */
export interface Settings {
  passthrough?: string[];
  local?: string[];
  block?: string[];
  upstream?: string;
  ignore?: string[];
  unordered?: string[];
  repeat?: string[];
  lookups?: string[];
  match_headers?: string[];
  stable_prefix?: boolean;
  ids?: "scrub" | "keep";
  client_ids?: string[];
  variables?: Record<string, string | RegExp | { pattern: string }>;
  secret_patterns?: (string | RegExp)[];
  secret_fields?: string[];
  dummy_env?: string[];
  prove?: boolean;
  clock?: boolean;
  chunk?: "event" | "byte" | "random" | `random:${number}` | number;
  pace?: number;
}

export interface Options extends Settings {
  /** Below the folder of cassettes. By default it is named after the test. */
  path?: string;
  /** By default the server's `--cassettes`. */
  mode?: Mode;
  script?: Script;
  /** The test passes only if the playback has a problem that matches this. It never records. */
  problem?: RegExp;
}

export interface Reply {
  text?: string;
  reasoning?: string;
  signature?: string;
  tool_calls?: { name: string; arguments?: object | string; id?: string }[];
  stop?: string;
  usage?: { input?: number; output?: number; cached?: number; reasoning?: number };
  error?: { status: number; message?: string; code?: string };
}

/**
 * In `body`, `request_headers` and `client`, `undefined` asks that a key is missing, and "<any>" takes any value.
 * A RegExp or `expect.stringContaining` stands for text.
 */
export interface Expectation {
  /** How the request's path ends. */
  path: string;
  /** POST by default. "WS" is a WebSocket. */
  method?: string;
  /** What the request's JSON must hold. It may hold more. */
  body?: unknown;
  request_headers?: Record<string, unknown> | Headers;
  reply?: string | Reply;
  json?: unknown;
  events?: unknown[];
  frames?: ({ client: unknown } | { server: unknown } | { reply: string | Reply } | { close: number })[];
  status?: number;
  /** The reply's. */
  headers?: Record<string, string> | Headers;
  /** 1 by default, and null for any number. */
  times?: number | null;
}

export interface FaultOptions {
  status: { code: number; times?: number; retry_after?: number; request?: number };
  delay: { seconds: number; after?: number; request?: number };
  cut: { after: number; request?: number };
  reset: { after?: number; request?: number };
  stall: { after?: number; request?: number };
  error_event: { after: number; message?: string; request?: number };
  close: { after: number; code?: number; reason?: string; request?: number };
}

export interface Script {
  expect?: Expectation[];
  answer_any?: string | Reply;
  faults?: { [Kind in keyof FaultOptions]: { kind: Kind } & FaultOptions[Kind] }[keyof FaultOptions][];
}

export interface Hold {
  step(events?: number): Promise<unknown>;
  release(): Promise<unknown>;
}

export type Faults = { [Kind in keyof FaultOptions]: (options: FaultOptions[Kind]) => Promise<unknown> } & {
  hold(options?: { after?: number; request?: number }): Promise<Hold>;
};

/** It has one of the three. */
export interface Content {
  json?: any;
  text?: string;
  base64?: string;
}

export interface SentRequest extends Content {
  method: string;
  url: string;
  /** Names are in lower case. Real keys are scrubbed. */
  headers: Record<string, string>;
  hungUp: boolean;
  /** What the client has sent on a WebSocket. */
  frames?: Content[];
}

/** Timeouts are in seconds, and 10 by default. */
export interface Replay {
  /** A base URL for clients that take one. Recording through it needs `upstream`. */
  readonly url: string;
  readonly faults: Faults;
  requests(): Promise<SentRequest[]>;
  /** The first request that this method has not returned yet. */
  nextRequest(options?: { timeout?: number }): Promise<SentRequest>;
  /** Rejects unless the client leaves before its reply has ended. `request` is an index, by default the last. */
  waitForHangup(options?: { request?: number; timeout?: number }): Promise<unknown>;
  expect(...expectations: Expectation[]): Promise<unknown>;
  answerAny(reply?: string | Reply): Promise<unknown>;
}

/** A JSON body has both `json` and `text`. A stream's `text` is all of it. */
export interface Recording {
  metadata: Record<string, any>;
  interactions: {
    request: Content & { method: string; url: string; headers: Record<string, string> };
    /** A capture of requests has none. */
    response?: Content & { status: number; headers: Record<string, string> };
    frames?: (Content & { from: "client" | "server" })[];
  }[];
}

/** Reads a cassette, a capture or another tool's recording, with its references filled in. */
export function load(path: string | URL): Recording;

/** For any runner: calls `body` at once, on the cassette of that name. */
export function withCassette<Result>(name: string, body: (replay: Replay) => Result): Promise<Awaited<Result>>;
export function withCassette<Result>(name: string, options: Options, body: (replay: Replay) => Result): Promise<Awaited<Result>>;

export class ReplayerError extends Error {}

/** Wraps a test's function. It gets `replay`, and then whatever the runner passes. */
export function cassette<Given extends unknown[]>(
  body: (replay: Replay, ...given: Given) => unknown,
): (...given: Given) => Promise<void>;
export function cassette<Given extends unknown[]>(
  pathOrOptions: string | Options,
  body: (replay: Replay, ...given: Given) => unknown,
): (...given: Given) => Promise<void>;
