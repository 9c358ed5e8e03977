// Boxes, skeletons and labels, in the image's own pixels.
import { $, svg, words } from "./dom.js";

const LIMBS = ["shoulder elbow", "elbow wrist", "shoulder hip", "hip knee", "knee ankle"];
const BONES = [
  ...["left", "right"].flatMap((side) => LIMBS.map((limb) => limb.split(" ").map((joint) => `${side}_${joint}`))),
  ["left_shoulder", "right_shoulder"],
  ["left_hip", "right_hip"],
];
const visible = (point) => point && point.score >= 0.3;

// In pixels of the screen.
const LETTER = { width: 8, height: 13 };
const LEAST_WIDTH_FOR_DOTS = 32;
const MOST_WIDTHS_PER_LABEL = 4; // else the labels of a crowd would hide it

export const faceName = (face, index) => (face.track_id ? `#${face.track_id}` : `${index + 1}`);

export function drawOverlay(result) {
  if (!result || !$("picture").clientWidth) return $("overlay").replaceChildren();
  const { image } = result;
  const [faces, bodies, furniture] = [result.faces ?? [], result.bodies ?? [], result.furniture ?? []];
  const pixel = image.width / $("picture").clientWidth;
  const taken = faces.map((face) => face.box);

  /** The first of the texts that covers no face and no other label. In a crowd there may be none. */
  function label(box, texts) {
    const height = (LETTER.height + 2) * pixel;
    for (const text of texts) {
      const width = text.length * LETTER.width * pixel;
      if (width > MOST_WIDTHS_PER_LABEL * (box.x2 - box.x1)) continue;
      const x1 = Math.max(Math.min(box.x1, image.width - width), 0);
      for (const y1 of [box.y1 - height - pixel, box.y2 + pixel, box.y1, box.y2 - height]) {
        const place = { x1, y1, x2: x1 + width, y2: y1 + height };
        if (y1 < 0 || place.y2 > image.height || taken.some((other) => overlap(place, other))) continue;
        taken.push(place);
        return [svg("text", { x: x1, y: place.y2 - 4 * pixel, "font-size": LETTER.height * pixel }, text)];
      }
    }
    return [];
  }

  const dots = ({ box }, points, radius) =>
    Object.values((box.x2 - box.x1 >= LEAST_WIDTH_FOR_DOTS * pixel && points) || {})
      .filter(visible)
      .map(({ x, y }) => svg("circle", { cx: x, cy: y, r: radius * pixel }));

  const marked = (kind, { box }, texts, more = []) => {
    const outline = svg("rect", { x: box.x1, y: box.y1, width: box.x2 - box.x1, height: box.y2 - box.y1 });
    return svg("g", { class: kind }, outline, ...more, ...label(box, texts));
  };

  const skeleton = (body) => {
    const bones = BONES.map((ends) => ends.map((name) => body.joints?.[name])).filter((ends) => ends.every(visible));
    const lines = bones.map(([a, b]) => svg("line", { x1: a.x, y1: a.y, x2: b.x, y2: b.y }));
    return svg("g", { class: "skeleton" }, ...lines, ...dots(body, body.joints, 3));
  };

  const isDown = (body) => body.fall?.fallen || result.open_alarms?.some((alarm) => alarm.track_id === body.track_id);
  const bodyLabel = (body) =>
    (body.track_id ? `#${body.track_id} ` : "") + (isDown(body) ? "down" : (body.action?.label ?? "person"));

  // Faces choose their labels' places first, and are drawn last.
  const faceMarks = faces.map((face, index) => {
    const name = faceName(face, index);
    return marked("face", face, [`${name} ${face.emotion?.label ?? ""}`.trim(), name], dots(face, face.landmarks, 1.3));
  });
  const bodyMarks = bodies.map((body) => marked(isDown(body) ? "body fallen" : "body", body, [bodyLabel(body)]));
  const furnitureMarks = furniture.map((item) => marked("furniture", item, [words(item.label)]));
  $("overlay").setAttribute("viewBox", `0 0 ${image.width} ${image.height}`);
  $("overlay").replaceChildren(...furnitureMarks, ...bodies.map(skeleton), ...bodyMarks, ...faceMarks);
}

const overlap = (a, b) => a.x1 < b.x2 && b.x1 < a.x2 && a.y1 < b.y2 && b.y1 < a.y2;
