// The camera tab. A frame is sent only when the last one is answered, so nothing lags.
import * as alarms from "./alarms.js";
import { client, explained } from "./api.js";
import { $, html } from "./dom.js";
import { features, options } from "./options.js";
import { cautions, show, summary } from "./view.js";

const WIDEST = 960;
const FRESH_MS = 4000;
const FIRST_ANSWER_MS = 15_000;
const RETRY_MS = 1000;
const LEAST_FPS = 3; // below this, a fall can pass between two frames
const RATE_FRAMES = 6;
const HINT = "Start the camera to follow faces and bodies live. The gateway keeps no copy.";
const NO_PICTURE = "The camera sends no picture. Check that it is not covered, or used by another program.";
const CAMERA_FAULTS = {
  NotAllowedError: "The browser was not allowed to use the camera. Allow it in this site's settings, beside the address.",
  NotFoundError: "There is no camera on this device. Plug one in, or use the Photo or Video tab.",
  NotReadableError: "Another program is using the camera. Close that program.",
  Insecure: "A browser gives its camera only to HTTPS pages and to localhost. Open this page by one of those.",
  Ended: "The camera was unplugged, or its permission was taken away. Nothing is being watched. Put that right.",
};

const canvas = html("canvas");
const gateway = client({ timeoutS: 20 });
// The camera outlives its links to the gateway. The stream outlives both, and carries the alarms.
let camera = null; // { media, timer }
let link = null; // { reply, heardAt, tripsMs, trouble, judgesFalls }
let stream = gateway.stream();
let fault = "";
let facingMode = "user";

function render() {
  const view = { hint: HINT, error: fault };
  const { videoWidth, videoHeight } = $("live");
  if (link) Object.assign(view, { picture: "live", size: [videoWidth, videoHeight] }, linkView());
  else if (camera) view.status = "Waiting for the camera. The browser may be asking for your permission.";
  $("camera-toggle").textContent = camera ? "Stop camera" : "Start camera";
  showAlarms(!view.error);
  show(view);
}

const showAlarms = (isWatching) => alarms.show(Boolean(isWatching && link && features().includes("bodies")));

function linkView() {
  const { reply, tripsMs, heardAt, trouble } = link;
  const silentMs = performance.now() - heardAt;
  // By the gateway's own pace, so that a slow one does not seem to stop between its frames.
  const isStale = silentMs > (reply ? Math.max(FRESH_MS, 2.5 * Math.max(...tripsMs)) : FIRST_ANSWER_MS);
  if (trouble || isStale) {
    return { error: `Nothing is being watched. ${trouble ?? "The gateway's answers have stopped, or come too late."}` };
  }
  if (!reply) return { status: "Connecting…", caution: silentMs > FRESH_MS / 2 ? tooSlow() : "" };
  const fps = (1000 * tripsMs.length) / tripsMs.reduce((sum, ms) => sum + ms);
  const caution = cautions(reply);
  if (!link.judgesFalls) caution.push("Falls go unseen: this gateway's model cannot tell them.");
  else if (!reply.bodies) caution.push("Falls go unseen while Bodies is off.");
  else if (fps < LEAST_FPS && tripsMs.length / fps > 1) caution.push(tooSlow());
  const timings = `${fps.toFixed(1)} frames a second`;
  return { result: reply, source: canvas, status: `Camera: ${summary(reply)}`, caution: caution.join(" "), timings };
}

function tooSlow() {
  const cure = features().length > 1 ? "Look for fewer things." : "Run the gateway with --profile fast, or on a faster machine.";
  return `Falls may go unseen at under ${LEAST_FPS} frames a second. ${cure}`;
}

export function toggle() {
  if (!camera) return start();
  leave();
  render();
}

export function flip() {
  facingMode = facingMode === "user" ? "environment" : "user";
  stream.close();
  stream = gateway.stream(); // the alarms' places mean nothing in the other camera's picture
  alarms.loseTracks();
  if (camera) start();
}

export function dismiss() {
  for (const track of alarms.dismiss()) stream.closeAlarm(track);
  showAlarms(false);
}

export function leave() {
  stop();
  fault = "";
  showAlarms(false);
}

/** After a change of options or key. It never turns the camera on. */
export function refresh() {
  if (link) connect();
  render();
}

async function start() {
  stop();
  const mine = (camera = {});
  fault = "";
  render();
  try {
    if (!navigator.mediaDevices) throw new DOMException("", "Insecure");
    mine.media = await navigator.mediaDevices.getUserMedia({ video: { facingMode, width: { ideal: 1280 } } });
    if (camera !== mine) return release(mine);
    mine.timer = setInterval(() => (track().readyState === "ended" ? fail({ name: "Ended" }) : render()), 500);
    $("live").srcObject = mine.media;
    await $("live").play();
    if (camera === mine) connect();
  } catch (error) {
    if (camera === mine) fail(error);
  }
}

const track = () => camera.media.getVideoTracks()[0];

function fail({ name, message }) {
  stop();
  fault = `${CAMERA_FAULTS[name] ?? `The camera failed (${message}).`} Then start the camera again.`;
  render();
}

function stop() {
  disconnect();
  if (camera) release(camera);
  camera = null;
}

function release({ media, timer }) {
  clearInterval(timer);
  for (const each of media?.getTracks() ?? []) each.stop();
}

function disconnect() {
  stream.close();
  link = null;
}

/** Streams until it is replaced, and goes on after any failure but a wrong key. */
async function connect() {
  disconnect();
  const mine = (link = { heardAt: performance.now(), tripsMs: [] });
  render();
  while (link === mine) {
    try {
      await sendFrame(mine);
    } catch (error) {
      if (link !== mine) return;
      mine.trouble = explained(error);
      render();
      if (error.code === "unauthorized") return;
      await new Promise((done) => setTimeout(done, RETRY_MS));
    }
  }
}

async function sendFrame(mine) {
  if (mine.judgesFalls === undefined) {
    stream.setOptions(options());
    mine.judgesFalls = (await gateway.models()).models[0]?.provenance?.fall !== "unavailable";
  }
  if (link !== mine) return;
  const sentAt = performance.now();
  const reply = await stream.analyze(capture());
  alarms.take(reply);
  const heardAt = performance.now();
  Object.assign(mine, { reply, heardAt, trouble: null, tripsMs: [...mine.tripsMs, heardAt - sentAt].slice(-RATE_FRAMES) });
  if (link === mine) render();
}

function capture() {
  const video = $("live");
  if (video.paused) video.play().catch(() => {}); // as a phone leaves it after another app
  if (video.paused || !video.videoWidth || track().muted || track().readyState === "ended") throw new Error(NO_PICTURE);
  const scale = Math.min(WIDEST / video.videoWidth, 1);
  [canvas.width, canvas.height] = [video.videoWidth * scale, video.videoHeight * scale];
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  return canvas;
}
