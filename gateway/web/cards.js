// A card for each face.
import { $, html, percent, say, svg, words } from "./dom.js";
import { faceName } from "./overlay.js";

const CARDS_AT_A_TIME = 24;

/** `source` is the element that holds the pixels, if one does. */
export function showCards(result, source, count = CARDS_AT_A_TIME) {
  const faces = result?.faces ?? [];
  $("cards").replaceChildren(...faces.slice(0, count).map((face, index) => card(face, index, source, result.image)));
  say("more", faces.length > count ? `Show more: these are the ${count} surest of ${faces.length} faces` : "");
  $("more").onclick = () => showCards(result, source, 2 * count);
}

function card(face, index, source, image) {
  const { emotion } = face;
  const title = `Face ${faceName(face, index)}${emotion ? `: ${emotion.label}` : ""}`;
  const heading = html(
    "div",
    { class: "row" },
    ...(source ? [thumbnail(face.box, source, image)] : []),
    html("h2", {}, title),
    html("span", { class: "quiet" }, `score ${percent(face.score)}`),
  );
  const parts = emotion
    ? [bars(emotion.scores), ...(emotion.valence === null || emotion.arousal === null ? [] : [plot(emotion)])]
    : [html("p", { class: "quiet" }, "No emotion: it was not asked for, or the face is covered or too small.")];
  return html("article", { class: "panel card" }, heading, ...parts, attributes(face));
}

function attributes({ pose, eyes_open: eyes, smile, mouth_open: mouth, mask, sunglasses, problems }) {
  const angle = (verb, degrees, above, below) =>
    Math.round(degrees) ? [`${verb} ${Math.abs(Math.round(degrees))}° ${degrees > 0 ? above : below}`] : [];
  const wears = (belief) => (belief ? (belief.value ? "yes" : "no") : "cannot tell");
  const turns = pose && [
    ...angle("turned", pose.yaw, "right", "left"),
    ...angle("looking", pose.pitch, "up", "down"),
    ...angle("leaning", pose.roll, "right", "left"),
  ];
  const rows = Object.entries({
    Pose: turns && (turns.join(", ") || "straight on"),
    Eyes: eyes && (eyes.value ? "open" : "closed"),
    Mouth: mouth && `${mouth.value ? "open" : "closed"}${smile?.value ? ", smiling" : ""}`,
    Mask: problems && wears(mask),
    Sunglasses: problems && wears(sunglasses),
    Problems: problems && (problems.map(words).join(", ") || "none"),
  }).filter(([, text]) => text);
  return html("dl", {}, ...rows.flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]));
}

function thumbnail(box, source, image) {
  const canvas = html("canvas", { width: 96, height: 96 });
  const across = (source.naturalWidth ?? source.videoWidth ?? source.width) / image.width;
  const down = (source.naturalHeight ?? source.videoHeight ?? source.height) / image.height;
  const side = Math.max(box.x2 - box.x1, box.y2 - box.y1);
  const [x, y] = [box.x1 + box.x2, box.y1 + box.y2].map((twice) => (twice - side) / 2);
  canvas.getContext("2d").drawImage(source, x * across, y * down, side * across, side * down, 0, 0, 96, 96);
  return canvas;
}

function bars(scores) {
  const rows = Object.entries(scores).flatMap(([label, score]) => [
    html("span", {}, label),
    html("progress", { value: score, "aria-label": label }),
    html("span", {}, percent(score)),
  ]);
  return html("div", { class: "bars" }, ...rows);
}

function plot({ valence, arousal }) {
  const label = `Valence ${valence.toFixed(2)}, arousal ${arousal.toFixed(2)}`;
  return svg(
    "svg",
    { class: "plot", viewBox: "-66 -54 122 122", role: "img", "aria-label": label },
    svg("title", {}, label),
    svg("path", { d: "M-50-50H50V50H-50ZM0-50V50M-50 0H50" }),
    svg("text", { y: 63 }, `valence ${valence.toFixed(2)}`),
    svg("text", { y: -55, transform: "rotate(-90)" }, `arousal ${arousal.toFixed(2)}`),
    svg("circle", { cx: valence * 50, cy: -arousal * 50, r: 5 }),
  );
}
