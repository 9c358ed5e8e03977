// Wires the controls to the tabs. Each tab has `refresh`, which shows it as the options now are,
// and `leave`, which stops its work.
import * as camera from "./camera.js";
import { $ } from "./dom.js";
import { askForKey, whenKeyChanges } from "./key.js";
import { keepConsistent } from "./options.js";
import * as photo from "./photo.js";
import * as video from "./video.js";

const TABS = { photo, video, camera };
const NAMES = Object.keys(TABS);
// Browsers give recorders' files no type, or a wrong one.
const RECORDINGS = /\.(mkv|avi|m?2?ts|mpe?g|vob|h?26[45]|hevc|flv|wmv|asf|dav)$/i;
const STILLS = /\.(hei[cf]|hif|avif|jxl)$/i;

let current = "photo";

function select(chosen) {
  if (chosen !== current) TABS[current].leave();
  current = chosen;
  for (const name of NAMES) {
    $(`${name}-tab`).setAttribute("aria-selected", name === chosen);
    $(`${name}-controls`).hidden = name !== chosen;
  }
  $("hiding").hidden = chosen !== "photo";
  $("options").hidden = chosen === "photo" && $("hiding").elements.blur_faces.checked;
  // A live count would be read aloud several times a second.
  $("status").setAttribute("aria-live", chosen === "photo" ? "polite" : "off");
  return TABS[chosen];
}

const refresh = () => select(current).refresh();

function take(file, tab, isPasted = false) {
  if (!file) return;
  const isVideo = file.type.startsWith("video/") || RECORDINGS.test(file.name);
  const isPhoto = (file.type.startsWith("image/") && file.type !== "image/gif") || STILLS.test(file.name);
  if (isVideo || (tab === "video" && !isPhoto)) return select("video").choose(file);
  // Every pasted picture is called image.png, which the user's own folder may hold already.
  if (isPasted) file = new File([file], `pasted-${Date.now()}-${file.name}`, { type: file.type });
  select("photo").choose({ name: file.name, file, isPasted });
}

for (const [index, name] of NAMES.entries()) {
  $(`${name}-tab`).onclick = () => name === current || select(name).refresh();
  $(`${name}-tab`).onkeydown = ({ key }) => {
    const step = { ArrowLeft: NAMES.length - 1, ArrowRight: 1 }[key];
    const neighbour = step && $(`${NAMES[(index + step) % NAMES.length]}-tab`);
    neighbour?.focus();
    neighbour?.click();
  };
}

for (const name of ["photo", "video"]) {
  $(`${name}-pick`).onclick = () => $(`${name}-file`).click();
  $(`${name}-file`).onchange = ({ target }) => {
    take(target.files[0], name);
    target.value = ""; // so that the same file can be picked again
  };
}
for (const button of document.querySelectorAll("[data-sample]")) {
  const name = button.dataset.sample;
  button.onclick = () => photo.choose({ name, url: `web/samples/${name}` });
}
document.onpaste = ({ clipboardData }) => take(clipboardData.files[0], "photo", true);
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  take(event.dataTransfer.files[0], current);
};

$("camera-toggle").onclick = camera.toggle;
$("camera-flip").onclick = camera.flip;
$("dismiss").onclick = camera.dismiss;
$("change-key").onclick = askForKey;
$("retry").onclick = refresh;
whenKeyChanges(refresh);
for (const form of [$("options"), $("hiding")]) {
  form.onsubmit = (event) => event.preventDefault();
  form.onchange = ({ target }) => {
    keepConsistent(target);
    refresh();
  };
}

$("copy").onclick = async () => {
  getSelection().selectAllChildren($("curl")); // without HTTPS there is no clipboard, only this
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText($("curl").textContent);
  $("copy").textContent = "Copied";
  setTimeout(() => ($("copy").textContent = "Copy"), 1500);
};

refresh();
