// The photo tab: one chosen photo, which is analyzed, or has its faces hidden.
import { client, curlCommand, explained } from "./api.js";
import { $, point } from "./dom.js";
import { options } from "./options.js";
import { cautions, show, summary } from "./view.js";

const PATIENCE_S = 40; // the gateway's own deadline is 30 s
const HINT = "Drop or paste a photo here. The gateway keeps no copy.";
const CAN_MISS = "It can miss faces, so look the picture over before you share it. Clothes and places identify people too.";
// Browsers go by a JPEG's ordinary EXIF turn, as the gateway does, and differ on every other kind.
const ORDINARY_TURN = /\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]/;
const UNUSUAL_TURN = /\x01\x12\0[^\x03]\0\0\0\x01|\x12\x01[^\x03]\0\x01\0\0\0|tiff:Orientation(=.|>)[2-8]|Raw profile type exif/;

let photo = null; // { name, file or url, isPasted, upright, analyzed }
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
    // The last answer stays, faded, so that the page keeps its shape while an option changes.
    const last = !hiding && photo.analyzed && { ...photo.analyzed, isOutdated: true, curl: curl(photo, "analyze", options()) };
    update(job, { ...last, hint: HINT, status: `${hiding ? "Hiding the faces in" : "Analyzing"} ${photo.name}…` });
    job.photo.file ??= await sample(photo.url, signal);
    await (hiding ? hide(job) : analyze(job));
  } catch (error) {
    if (signal.aborted) return;
    const { picture, size } = job.view;
    show({ picture, size, hint: HINT, error: `${job.photo.name}: ${explained(error)}`, canRetry: true });
  }
}

async function sample(url, signal) {
  const response = await fetch(url, { signal }).catch(() => null);
  if (!response?.ok) throw new Error("The gateway does not answer. Check that it is running.");
  return response.blob();
}

/** Throws once a later choice has replaced this job, which ends it. */
function update(job, changes) {
  job.signal.throwIfAborted();
  show(Object.assign(job.view, changes));
}

async function analyze(job) {
  const { photo, signal } = job;
  const size = await display(job, photo.upright ?? photo.file);
  const [asked, started] = [options(), performance.now()];
  let stages;
  const gateway = client({ timeoutS: PATIENCE_S, onResponse: ({ headers }) => (stages = headers.get("Server-Timing")) });
  const result = await gateway.analyze(photo.file, { ...asked, signal });
  const timings = timingsOf(stages, performance.now() - started);
  const caution = cautions(result);
  if (!photo.upright && !(await showsAsAnalyzed(photo.file, size, result.image))) {
    try {
      photo.upright = (await gateway.annotate(photo.file, { draw: false, signal })).picture;
      await display(job, photo.upright);
    } catch (error) {
      update(job, { picture: null });
      caution.push(`The marks are shown without the picture, which had to come from the gateway. ${error.message}`);
    }
  }
  const status = `${photo.name}: ${summary(result)}`;
  update(job, { result, status, timings, caution: caution.join(" "), curl: curl(photo, "analyze", asked), isOutdated: false });
  photo.analyzed = { ...job.view };
}

async function hide(job) {
  const { photo, signal } = job;
  const asked = Object.fromEntries(new FormData($("hiding")));
  photo.analyzed = null;
  const { picture, facesHidden: count } = await client({ timeoutS: PATIENCE_S }).annotate(photo.file, { ...asked, signal });
  const save = new File([picture], `${photo.name.replace(/\.\w+$/, "")}-hidden.jpg`, { type: picture.type });
  await display(job, save);
  const status = `${photo.name}: ${count} ${count === 1 ? "area" : "areas"} hidden.`;
  update(job, { status, caution: CAN_MISS, save, curl: curl(photo, "annotate", asked, "-o", `./${save.name}`) });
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

const curl = (photo, route, asked, ...more) => ({
  command: curlCommand(route, asked, photo, ...more),
  needsFile: !photo.url && !photo.isPasted,
  pasted: photo.isPasted && photo.file,
});
