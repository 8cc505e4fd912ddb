// From JavaScript's values to the server's JSON. What JSON.stringify would drop or change is translated, or throws.
const { inspect } = require("node:util");
const { ReplayerError } = require("./errors.js");

// Where a script says what a request must hold.
const EXPECTED = /^script\.expect\[\d+\]\.(body|request_headers|frames\[\d+\]\.client)$/;
// Not instanceof, since jest's tests have their own classes.
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

function encode(value, place, isExpected = false) {
  if (value === undefined && isExpected) return "<absent>";
  isExpected ||= EXPECTED.test(place);
  const kind = kindOf(value);
  if (value == null || kind === "String" || kind === "Boolean" || Number.isFinite(value)) return value;
  if (kind === "Array") return Array.from(value, (item, index) => encode(item, `${place}[${index}]`, isExpected));
  if (kind === "Headers") return Object.fromEntries(value);
  if (kind === "RegExp" && isExpected) return { "<matches>": patternOf(value, place) };
  if (kind === "RegExp" && place.startsWith("options.secret_patterns")) return patternOf(value, place);
  if (kind === "RegExp" && /^options\.variables\.\w+$/.test(place)) return { pattern: patternOf(value, place) };
  if (kind === "Date" || kind === "URL") return value.toJSON();
  if (value.asymmetricMatch || kind.startsWith("Expect")) return isExpected ? encodeMatcher(value, place) : refuse(value, place);
  if (kind !== "Object") return refuse(value, place);
  if (typeof value.toJSON === "function") return encode(value.toJSON(), place, isExpected);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, encode(item, `${place}.${key}`, isExpected)]));
}

function encodeMatcher(matcher, place) {
  const [name, sample] = partsOf(matcher);
  if (name === "Anything") return "<not null>";
  if (name === "Any<String>" || (name === "Any" && sample.name === "String")) return { "<matches>": "" };
  if (name === "StringContaining") return { "<matches>": sample.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") };
  if (sample && (name === "StringMatching" || name === "ObjectContaining")) return encode(sample, place, true);
  throw new ReplayerError(`${place}: the matcher ${name} can't be sent. Assert on \`await replay.requests()\` instead.`);
}

/** Bun's matchers show their insides only in print. */
function partsOf(matcher) {
  if (matcher.asymmetricMatch) return [matcher.inverse ? `not.${matcher}` : String(matcher), matcher.sample];
  const [, name, shown] = /^(\S+) ?(.*)/s.exec(Bun.inspect(matcher));
  if (!name.startsWith("String")) return [name];
  const [, source, flags] = /^\/(.*)\/(\w*)$/s.exec(shown) ?? [];
  return [name, source ? new RegExp(source, flags) : name === "StringMatching" ? new RegExp(JSON.parse(shown)) : JSON.parse(shown)];
}

/** In Python's spelling. The server refuses what it can't read. */
function patternOf(pattern, place) {
  if (/[vy]/.test(pattern.flags)) refuse(pattern, place);
  const spelled = { "(?<": "(?P<", $: pattern.multiline ? "$" : "\\Z", "[^]": "[\\s\\S]" };
  const source = pattern.source.replace(/\\.|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])|\$/gs, (piece) => spelled[piece] ?? piece);
  const flags = pattern.flags.replace(/[^ims]/g, "");
  return flags ? `(?${flags})${source}` : source;
}

function refuse(value, place) {
  throw new ReplayerError(`${place} can't be sent to Replayer's server: it is ${inspect(value, { depth: 0 })}.`);
}

module.exports = { encode };
