// Prints Tephra's decisions as JSON lines, and checks each session's hash. It uses only what docs/log-format.md says.
//
//     npm install && node tail.mjs REDIS_URL [--cluster NAME] [--no-follow]

import { createHash } from "node:crypto";
import { parseArgs } from "node:util";

import { decode } from "@msgpack/msgpack";
import Redis from "ioredis";

const PAGE = 1000;
const LAST_INDEX = 2n ** 64n - 1n;
const SEALED = [
  "log_id", "session", "index", "time_us", "epoch", "engine",
  "changes_after", "changes_through", "change_count", "skipped_count",
];

function toEntry([id, flat]) {
  const fields = new Map();
  for (let i = 0; i < flat.length; i += 2) fields.set(flat[i].toString(), flat[i + 1]);
  const [v, type, data] = ["v", "type", "data"].map((name) => fields.get(name) ?? Buffer.alloc(0));
  return { id: id.toString(), v, type, data };
}

// The entries after the id `after`, through the id `through`.
async function* range(redis, key, after, through) {
  for (;;) {
    const page = (await redis.xrangeBuffer(key, `(${after}`, through, "COUNT", PAGE)).map(toEntry);
    yield* page;
    if (page.length < PAGE) return;
    after = page.at(-1).id;
  }
}

async function* entriesOf(redis, key, after, follow) {
  do {
    for await (const entry of range(redis, key, after, "+")) {
      yield entry;
      after = entry.id;
    }
    if (follow) await redis.xread("COUNT", 1, "BLOCK", 1000, "STREAMS", key, after);
  } while (follow);
}

async function* sessionsOf(entries) {
  let open = [];
  let expected = null;
  for await (const entry of entries) {
    if (entry.v.toString() !== "1") throw new Error(`entry ${entry.id} is not of format 1: upgrade this program`);
    const decision = decode(entry.data);
    expected ??= `${decision.session}-0`;
    if (entry.id !== expected) throw new Error(`the decision ${expected} is missing`);
    if (decision.type === "SessionClosed") {
      yield { members: open, closed: decision };
      [open, expected] = [[], `${decision.session + 1}-0`];
    } else {
      open.push({ entry, decision });
      expected = `${decision.session}-${decision.index + 1}`;
    }
  }
}

async function hashOf({ members, closed }, changes) {
  const hash = createHash("sha256");
  const add = (value) => {
    const bytes = Buffer.isBuffer(value) ? value : Buffer.from(String(value));
    hash.update(`${bytes.length}:`).update(bytes).update(",");
  };
  const addEntry = ({ id, v, type, data }) => [id, v, type, data].forEach(add);
  add(closed.previous_hash);
  for await (const entry of changes) addEntry(entry);
  members.forEach(({ entry }) => addEntry(entry));
  SEALED.forEach((key) => add(closed[key]));
  return hash.digest("hex");
}

async function tail(redis, cluster, follow) {
  const key = (name) => `tephra:{${cluster}}:${name}`;
  // The stream still has the SessionClosed of the last trimmed session, so the reading begins behind that.
  const start = `${(await redis.get(key("trimmed"))) ?? 0}-${LAST_INDEX}`;
  let previous = null;
  for await (const session of sessionsOf(entriesOf(redis, key("decisions"), start, follow))) {
    const { closed } = session;
    if (previous && (closed.previous_hash !== previous.hash || closed.log_id !== previous.log_id)) {
      console.error(`note: Redis lost entries before session ${closed.session}`);
    }
    const changes = closed.change_count ? range(redis, key("changes"), closed.changes_after, closed.changes_through) : [];
    if ((await hashOf(session, changes)) !== closed.hash) {
      throw new Error(`session ${closed.session} does not match its hash`);
    }
    for (const decision of [...session.members.map((member) => member.decision), closed]) {
      console.log(JSON.stringify(decision));
    }
    previous = closed;
  }
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { cluster: { type: "string", default: "default" }, "no-follow": { type: "boolean", default: false } },
});
if (positionals.length !== 1) {
  console.error("usage: node tail.mjs REDIS_URL [--cluster NAME] [--no-follow]");
  process.exit(2);
}
process.stdout.on("error", () => process.exit(0));
const redis = new Redis(positionals[0], { enableReadyCheck: false });
redis.on("error", (error) => console.error(`note: ${error.message}`));
try {
  await tail(redis, values.cluster, !values["no-follow"]);
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
} finally {
  redis.disconnect();
}
