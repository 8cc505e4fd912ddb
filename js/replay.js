// The object that a test is given. Each method is one call to the control API.
const { control } = require("./control.js");
const { encode } = require("./values.js");

const FAULTS = ["status", "delay", "cut", "reset", "stall", "error_event", "close"];

/** `assertions` holds those that are under way, so that none is lost if the test doesn't await it. */
function newReplay({ id, url }, assertions, lend) {
  const post = (part, body) => control("POST", `/${id}/${part}`, body);
  const fault = (kind, options) => add({ faults: [{ ...options, kind }] });

  function add(script) {
    return post("script", encode(script, "script")).then(({ holds, variables }) => (lend(variables), holds));
  }

  async function hold(options) {
    const [number] = await fault("hold", options);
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
    expect: (...expect) => add({ expect }),
    answerAny: (reply = "OK") => add({ answer_any: reply }),
    faults: { ...Object.fromEntries(FAULTS.map((kind) => [kind, (options) => fault(kind, options)])), hold },
  };
}

module.exports = { newReplay };
