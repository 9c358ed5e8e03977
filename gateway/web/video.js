// The video tab: a file plays with the marks of the analyzed frame nearest to its playhead.
import { client, curlCommand, explained } from "./api.js";
import { $, point } from "./dom.js";
import { options } from "./options.js";
import { clock, showTimeline } from "./timeline.js";
import { cautions, show, summary } from "./view.js";

const HINT = "Drop a video here. The gateway keeps no copy.";
const CANNOT_PLAY =
  "This browser cannot play the file, so choose an event or a moment to see its marks. For a copy that plays, " +
  "with the marks drawn on, run vision-gateway analyze FILE --annotate marked, or save it as an MP4 in H.264.";
const LAST_FRAME_S = 1; // how long the marks of the newest frame stand while more are to come
const REDRAW_MS = 500;
const player = $("clip");

let clip = null; // { file, command, control, frames, isDone, error, time }
let isShown = false;

function render() {
  if (!isShown) return;
  if (!clip) return show({ hint: HINT });
  const { file, frames, isDone, error, command } = clip;
  const plays = !player.error && player.videoWidth > 0;
  const time = plays ? player.currentTime : clip.time;
  const reached = frames.at(-1)?.time_s ?? 0;
  const result = isDone || time <= reached + LAST_FRAME_S ? frames.findLast((frame) => frame.time_s <= time + 0.05) : undefined;
  const caution = result ? cautions(result) : [];
  if (frames.length && !plays) caution.push(CANNOT_PLAY);
  if (result && !result.bodies) caution.push("Falls go unseen while Bodies is off.");
  const progress = frames.length ? `Analyzed to ${clock(reached)}${error ? "." : "…"}` : error ? "" : `Sending ${file.name}…`;
  show({
    hint: HINT,
    picture: plays && "clip",
    size: plays ? [player.videoWidth, player.videoHeight] : null,
    result: player.seeking && plays ? null : result,
    status: result ? `${file.name} at ${clock(result.time_s)}: ${summary(result)}` : frames.length ? "This part is not analyzed." : "",
    timings: isDone ? `Analyzed all of it, in ${frames.length} frames.` : progress,
    caution: caution.join(" "),
    error: error && `${file.name}: ${error}`,
    canRetry: true,
    hasTimeline: frames.length > 0,
    curl: command && { command, needsFile: true },
  });
}

function draw() {
  if (isShown && clip) showTimeline(clip, seek);
  render();
}

for (const event of ["loadeddata", "seeked", "error"]) player.addEventListener(event, render);
player.onplay = function follow() {
  render();
  if (!player.paused) requestAnimationFrame(follow);
};

// The player alone would go without its marks, and some browsers keep its own button.
$("full-screen").onclick = () => $("stage").requestFullscreen();
document.onfullscreenchange = async () => {
  if (document.fullscreenElement !== player) return;
  await document.exitFullscreen();
  await $("stage").requestFullscreen().catch(() => {});
};

function seek(time) {
  clip.time = player.currentTime = time;
  render();
}

export function choose(file) {
  clip?.control.abort();
  clip = { file, control: new AbortController() };
  point(player, "src", file);
  refresh();
}

/** The analysis goes on. */
export function leave() {
  isShown = false;
  player.pause();
}

export function refresh() {
  isShown = true;
  if (clip && (clip.error || !clip.command || clip.command !== commandNow())) analyze();
  draw();
}

function commandNow() {
  try {
    return curlCommand("video", options(), clip.file);
  } catch {
    return null; // `analyze` says what is wrong
  }
}

async function analyze() {
  clip.control.abort();
  const mine = (clip = { file: clip.file, command: commandNow(), control: new AbortController(), frames: [], time: 0 });
  const timer = setInterval(draw, REDRAW_MS);
  try {
    for await (const frame of client().video(mine.file, { ...options(), signal: mine.control.signal })) mine.frames.push(frame);
    mine.isDone = true;
  } catch (error) {
    if (clip === mine) mine.error = explained(error);
  }
  clearInterval(timer);
  draw();
}
