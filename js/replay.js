// The object that a test is given. Each method is one call to the control API.
import { control } from "./control.js";

const FAULTS = ["status", "delay", "cut", "reset", "stall", "error_event", "close"];

/** `assertions` holds those that are under way, so that none is lost if the test doesn't await it. */
export function newReplay({ id, url }, assertions) {
  const post = (part, body) => control("POST", `/${id}/${part}`, body);
  const fault = (kind, options) => post("script", { faults: [{ ...options, kind }] });

  async function hold(options) {
    const [number] = (await fault("hold", options)).holds;
    return {
      step: (events = 1) => post(`holds/${number}`, { events }),
      release: () => post(`holds/${number}`),
    };
  }

  function waitForHangup(options) {
    const waiting = post("hangup", options).finally(() => assertions.delete(waiting));
    assertions.add(waiting);
    return waiting;
  }

  return {
    url,
    requests: async () => (await control("GET", `/${id}/requests`)).requests,
    nextRequest: (options) => post("next-request", options),
    waitForHangup,
    expect: (...expect) => post("script", { expect }),
    answerAny: (reply = "OK") => post("script", { answer_any: reply }),
    faults: { ...Object.fromEntries(FAULTS.map((kind) => [kind, (options) => fault(kind, options)])), hold },
  };
}
