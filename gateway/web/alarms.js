// The camera's alarms, which every tab shows. Each stays until the person is up, or it is dismissed.
import { $, say } from "./dom.js";

const FOLLOWED = { fall: "has fallen.", on_floor: "has been lying on the floor." };
const UNFOLLOWED = { fall: "Someone fell", on_floor: "Someone was lying on the floor" };

const open = new Map(); // by track
let lost = null; // the last one whose track is gone for good

export function take({ events, closed_alarms: closed }) {
  for (const { type, track_id: id } of events) {
    if (type === "recovered") open.delete(id);
    else if (!open.has(id)) open.set(id, { type, at: new Date() });
  }
  for (const { track_id: id, merged_into: other } of closed) {
    if (open.has(id) && other !== null) open.set(other, open.get(id));
    open.delete(id);
  }
}

export function loseTracks() {
  lost = [...open.values()].at(-1) ?? lost;
  open.clear();
}

/** Gives the tracks that they were on. */
export function dismiss() {
  const tracks = [...open.keys()];
  open.clear();
  lost = null;
  return tracks;
}

export function show(areFollowed) {
  const lines = areFollowed ? [...open].map(([id, { type }]) => `Person #${id} ${FOLLOWED[type]}`) : [];
  const last = areFollowed ? lost : ([...open.values()].at(-1) ?? lost);
  const time = last?.at.toLocaleTimeString([], { timeStyle: "short" });
  if (last) lines.push(`${UNFOLLOWED[last.type]} at ${time}, and is no longer followed. Check on them.`);
  say("alarm", lines.join(" "));
  $("alarm-banner").hidden = !lines.length;
}
