// The photo tab: one chosen photo, which is analyzed, or has its faces hidden.
import { call, curlCommand, query } from "./api.js";
import { $, point } from "./dom.js";
import { cautions, show, summary } from "./view.js";

const HINT = "Drop or paste a photo here. The gateway keeps no copy.";
const CAN_MISS = "It can miss faces, so look the picture over before you share it. Clothes and places identify people too.";
// Browsers go by a JPEG's ordinary EXIF turn, as the gateway does, and differ on every other kind.
const ORDINARY_TURN = /\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]/;
const UNUSUAL_TURN = /\x01\x12\0[^\x03]\0\0\0\x01|\x12\x01[^\x03]\0\x01\0\0\0|tiff:Orientation(=.|>)[2-8]|Raw profile type exif/;

let photo = null; // { name, file or url, isPasted, upright }
let running = new AbortController();

export function choose(chosen) {
  photo = chosen;
  refresh();
}

export function leave() {
  running.abort();
}

export async function refresh() {
  leave();
  const { signal } = (running = new AbortController());
  if (!photo) return show({ hint: HINT });
  const job = { photo, signal, view: {} };
  try {
    const hiding = $("hiding").elements.blur_faces.checked;
    update(job, { hint: HINT, status: `${hiding ? "Hiding the faces in" : "Analyzing"} ${photo.name}…` });
    job.photo.file ??= await call(photo.url, { signal }, (response) => response.blob());
    await (hiding ? hide(job) : analyze(job));
  } catch (error) {
    if (!signal.aborted) update(job, { status: "", error: `${job.photo.name}: ${error.message}`, canRetry: true });
  }
}

/** Throws once a later choice has replaced this job, which ends it. */
function update(job, changes) {
  job.signal.throwIfAborted();
  show(Object.assign(job.view, changes));
}

async function analyze(job) {
  const { photo, signal } = job;
  const upload = { body: photo.file, signal };
  const size = await display(job, photo.upright ?? photo.file);
  const [path, started] = [`v1/analyze${query()}`, performance.now()];
  const [result, stages] = await call(path, upload, async (response) => [await response.json(), response.headers.get("Server-Timing")]);
  const timings = timingsOf(stages, performance.now() - started);
  const caution = cautions(result);
  if (!photo.upright && !(await showsAsAnalyzed(photo.file, size, result.image))) {
    try {
      photo.upright = await call("v1/annotate?draw=false", upload, (response) => response.blob());
      await display(job, photo.upright);
    } catch (error) {
      update(job, { picture: null });
      caution.push(`The marks are shown without the picture, which had to come from the gateway. ${error.message}`);
    }
  }
  const status = `${photo.name}: ${summary(result)}`;
  update(job, { result, status, timings, caution: caution.join(" "), curl: curl(photo, path) });
}

async function hide(job) {
  const { photo, signal } = job;
  const path = `v1/annotate?${new URLSearchParams(new FormData($("hiding")))}`;
  const read = async (response) => [await response.blob(), response.headers.get("X-Faces-Hidden")];
  const [picture, count] = await call(path, { body: photo.file, signal }, read);
  const save = new File([picture], `${photo.name.replace(/\.\w+$/, "")}-hidden.jpg`, { type: picture.type });
  await display(job, save);
  const status = `${photo.name}: ${count} ${count === "1" ? "area" : "areas"} hidden.`;
  update(job, { status, caution: CAN_MISS, save, curl: curl(photo, path, "-o", `./${save.name}`) });
}

/** Gives the size at which the browser shows the file, if it can. */
async function display(job, file) {
  job.signal.throwIfAborted();
  const image = $("photo");
  point(image, "src", file);
  const size = await image.decode().then(() => [image.naturalWidth, image.naturalHeight], () => null);
  update(job, { picture: size && "photo", size });
  return size;
}

async function showsAsAnalyzed(file, size, { width, height, format }) {
  if (size?.[0] !== width || size[1] !== height) return false;
  const bytes = new TextDecoder("latin1").decode(await file.arrayBuffer());
  return !UNUSUAL_TURN.test(bytes) && (format === "jpeg" || !ORDINARY_TURN.test(bytes));
}

function timingsOf(header, total) {
  const stages = [...(header ?? "").matchAll(/(\w+);dur=([\d.]+)/g)].map(([, name, ms]) => `${name} ${Math.round(ms)} ms`);
  return `${Math.round(total)} ms in all: ${stages.join(", ")}`;
}

const curl = (photo, path, ...more) => ({
  command: curlCommand(path, photo, ...more),
  needsFile: !photo.url && !photo.isPasted,
  pasted: photo.isPasted && photo.file,
});
