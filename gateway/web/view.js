// The one place that writes to the parts of the page that the tabs share. A tab describes all that
// should be there, and whatever it leaves out is cleared, so nothing can outlast its cause.
import { showCards } from "./cards.js";
import { $, point, say } from "./dom.js";
import { drawOverlay } from "./overlay.js";

const PICTURES = ["photo", "clip", "live"];
let shown = {};
let held = null; // while a control is pressed: what to show once it is let go

new ResizeObserver(() => drawOverlay(shown.result)).observe($("picture"));

// A press can change an option, by ending the edit of a number. If the page moved then, the release
// would miss the control. It is drawn just before the click, so that Copy takes the new command.
document.addEventListener("mousedown", ({ target }) => {
  if (target.closest("button, label, a, summary") && !target.matches("select")) held ??= {};
});
document.addEventListener("click", release, true);
for (const end of ["mouseup", "dragstart", "contextmenu"]) document.addEventListener(end, () => setTimeout(release));

function release() {
  const view = held?.view;
  held = null;
  if (view) show(view);
}

/** `picture` is the id of the element to show, and `size` its width and height. */
export function show(view) {
  if (held) return void (held.view = view);
  const { picture, size, result, curl, save } = view;
  const [width, height] = result ? [result.image.width, result.image.height] : (size ?? [3, 2]);
  $("picture").hidden = !picture && !result;
  $("picture").style.setProperty("--aspect", width / height);
  for (const id of PICTURES) $(id).hidden = id !== picture;
  say("hint", $("picture").hidden ? view.hint : "");

  const source = view.source ?? (picture && $(picture));
  if (result !== shown.result || source !== shown.source) {
    drawOverlay(result);
    showCards(result, source);
    say("json", result ? JSON.stringify(result, null, 2) : "");
  }
  shown = { result, source };
  $("json-panel").hidden = !result;

  // The last answer's words may have taken more lines than "Analyzing" does.
  $("lines").style.minHeight = view.isOutdated ? `${$("lines").getBoundingClientRect().height}px` : "";
  for (const id of ["status", "caution", "timings", "error"]) say(id, view[id]);
  $("error-banner").hidden = !view.error;
  $("retry").hidden = !view.canRetry;
  $("full-screen").hidden = picture !== "clip" || !document.fullscreenEnabled;
  document.body.classList.toggle("outdated", Boolean(view.isOutdated));
  $("timeline").hidden = !view.hasTimeline;

  say("curl", curl?.command);
  $("curl-panel").hidden = !curl;
  $("curl-note").hidden = !curl?.needsFile;
  $("curl-save").hidden = !offer("pasted", curl?.pasted);
  $("save").hidden = !offer("save", save);
}

function offer(id, file) {
  if (file) point(Object.assign($(id), { download: file.name }), "href", file);
  return Boolean(file);
}

export function summary(result) {
  const counts = [
    [result.faces, "face", "faces"],
    [result.bodies, "body", "bodies"],
    [result.furniture, "piece of furniture", "pieces of furniture"],
  ]
    .filter(([found]) => found)
    .map(([found, one, many]) => `${found.length} ${found.length === 1 ? one : many}`);
  return `${counts.join(", ") || "nothing that this model can look for"}.`;
}

export const cautions = (result) => [
  ...result.warnings,
  ...(result.truncated ? ["There may be more than the model can list."] : []),
];
