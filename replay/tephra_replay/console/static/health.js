// The health of the daemon and the bridge. It comes from /status and not from the log, so it always shows the present.

import { param } from "./address.js";
import { now } from "./api.js";
import { status } from "./parts.js";

const LONG_LAG_S = 10;
const MANY_SESSIONS = 100;

// What is wrong, for the banner of every page.
export function faults() {
  const found = now.status.health;
  return (found ? [daemonHealth(found), bridgeHealth(found)] : []).filter(([tone]) => tone === "bad").map(([, text, more]) => `${text}. ${more}`);
}

export function health() {
  const root = el("div", { class: "health", role: "status" });
  let shown;
  (function show() {
    const found = now.status.health;
    const items = found ? [daemonHealth(found), bridgeHealth(found)] : [["bad", "Redis is unreachable", ""]];
    if (shown !== (shown = JSON.stringify([items, param("at") !== ""]))) {
      const chips = items.map(([tone, text, title]) => fill(status(tone, text), { title: visible(title) }, []));
      root.replaceChildren(...(param("at") ? [remark("Now:")] : []), ...chips);
    }
    setTimeout(() => root.isConnected && show(), 400);
  })();
  return root;
}

function daemonHealth({ leader, lag_s: lagS }) {
  if (!leader) return ["bad", "No daemon is leading", "Nothing is scheduled until a daemon holds the lease. Run tephra status to look for the cause."];
  if (lagS > LONG_LAG_S) return ["bad", `Daemon is ${duration(Math.round(lagS))} behind`, "Run tephra status to see what the daemon is waiting for."];
  return ["good", "Daemon is scheduling", `The leader is ${leader}.`];
}

function bridgeHealth({ bridge, bridge_observes: observes, bridge_lag_sessions: lag }) {
  if (!bridge) return lag === null ? ["", "No bridge", "No Kubernetes cluster is connected."] : ["bad", "Bridge is down", "Decisions are not being carried out in Kubernetes."];
  if (observes) return ["waiting", "Bridge only observes", observes];
  return lag > MANY_SESSIONS ? ["bad", `Bridge is ${counted(lag, "session")} behind`, "Decisions are carried out late."] : ["good", "Bridge is running", `The active bridge is ${bridge}.`];
}
