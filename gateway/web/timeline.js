// A video's events, and a strip for each face that shows its emotion over time.
import { $, html, say, svg } from "./dom.js";

const MOST_STRIPS = 12;
const EVENTS = { fall: "falls", on_floor: "has been lying on the floor", recovered: "is up again" };
const COLOURS = {
  neutral: "#98a2b3", happiness: "#f0b400", surprise: "#00a6a6", sadness: "#3b76e0",
  anger: "#e0402f", disgust: "#5c9a1b", fear: "#a35bd6",
};
const OTHER_COLOURS = Object.values(COLOURS);

export const clock = (seconds) => `${Math.floor(seconds / 60)}:${(Math.floor((seconds % 60) * 10 + 0.01) / 10).toFixed(1).padStart(4, "0")}`;

/** "None" is said only of a video that was searched whole. */
function eventsNote({ frames, isDone, error }, count) {
  const [first, reached] = [frames[0], clock(frames.at(-1)?.time_s ?? 0)];
  if (first && !first.bodies) return "Not looked for, since Bodies is off.";
  if (first?.warnings.some((warning) => warning.startsWith("No events"))) return "This gateway's model cannot tell them.";
  if (isDone) return count ? "" : "None found.";
  return error ? `The video was not searched past ${reached}.` : `Still looking, at ${reached}…`;
}

let listed = null;

export function showTimeline(clip, seek) {
  const { frames } = clip;
  const events = frames.flatMap((frame) => frame.events).map(({ type, track_id: id, time_s, started_s }) => {
    const time = started_s ?? time_s;
    const button = html("button", {}, `${clock(time)} Person #${id} ${EVENTS[type]}`);
    button.onclick = () => seek(time);
    return button;
  });
  // Buttons that are there already stay, or a click could land on one as it is replaced.
  if (listed !== clip) $("events").replaceChildren();
  listed = clip;
  $("events").append(...events.slice($("events").children.length));
  say("events-note", eventsNote(clip, events.length));

  const end = (frames.at(-1)?.time_s ?? 0) + 0.2;
  const tracks = spells(frames, end);
  const shown = [...tracks].sort(([a], [b]) => a - b).slice(0, MOST_STRIPS);
  const labels = [...new Set(shown.flatMap(([, each]) => each.map((spell) => spell.label)))];
  const fill = (label) => (Object.hasOwn(COLOURS, label) ? COLOURS[label] : OTHER_COLOURS[labels.indexOf(label) % OTHER_COLOURS.length]);
  const strips = shown.flatMap(([id, each]) => {
    const blocks = each.map(({ label, from, to }) =>
      svg("rect", { x: from, width: to - from, height: 1, fill: fill(label) }, svg("title", {}, `${label} from ${clock(from)}`)),
    );
    const strip = svg("svg", { viewBox: `0 0 ${end} 1`, preserveAspectRatio: "none", role: "img", "aria-label": `Face #${id}` }, ...blocks);
    strip.onpointerdown = ({ clientX }) => {
      const { left, width } = strip.getBoundingClientRect();
      seek(((clientX - left) / width) * end);
    };
    return [html("span", {}, `#${id}`), strip];
  });
  $("moods").replaceChildren(...strips);

  const swatch = (label) => svg("svg", { viewBox: "0 0 1 1" }, svg("rect", { width: 1, height: 1, fill: fill(label) }));
  const note = tracks.size > MOST_STRIPS ? `These are the first ${MOST_STRIPS} of ${tracks.size} faces.` : `From 0:00 to ${clock(end)}.`;
  $("legend").replaceChildren(
    ...labels.map((label) => html("span", {}, swatch(label), label)),
    html("span", {}, tracks.size ? note : `No face's emotion was read${clip.isDone ? "" : " so far"}.`),
  );
}

/** For each track, the stretches of time in which its emotion stays the same. */
function spells(frames, end) {
  const tracks = new Map();
  for (const [index, { faces, time_s: from }] of frames.entries()) {
    const to = frames[index + 1]?.time_s ?? end;
    for (const { track_id: id, emotion } of (faces ?? []).filter((face) => face.emotion)) {
      if (!tracks.has(id)) tracks.set(id, []);
      const last = tracks.get(id).at(-1);
      if (last?.label === emotion.label && last.to === from) last.to = to;
      else tracks.get(id).push({ label: emotion.label, from, to });
    }
  }
  return tracks;
}
