// Pictures and videos as bytes, and a large photo's way down to a smaller one and back.
import { ApiError } from "./errors.js";
import type { Analysis } from "./types.js";

export type Bytes = Blob | ArrayBuffer | ArrayBufferView;
/** An `HTMLCanvasElement` or an `OffscreenCanvas`, whose names a Node project does not know. */
export type Canvas = { width: number; height: number; getContext: unknown };
/** A `uri` is a file as React Native's pickers give it. */
export type Media = Bytes | Canvas | { uri: string };

/** The smaller photo, upright, with the upright original's size. `null` sends it as it is. */
export type Shrink = (
  photo: Media,
  maxSide: number,
) => Promise<{ smaller: Media; width: number; height: number; scale: number } | null>;

const JPEG_QUALITY = 0.92;
const WORTH_SHRINKING_BYTES = 500_000;
const METADATA_BYTES = 1 << 18;
// The gateway also obeys a turn in XMP, or in an EXIF field of another type. Browsers do not.
const UNUSUAL_TURN =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are a file's bytes
  /\x01\x12\0[^\x03]\0\0\0\x01|\x12\x01[^\x03]\0\x01\0\0\0|tiff:Orientation(=.|>)[2-8]/;

export async function bytesOf(media: Media): Promise<Bytes> {
  if (typeof media !== "object") throw new TypeError("Give a Blob, a file's bytes or a canvas.");
  try {
    if ("uri" in media) return await (await fetch(media.uri)).blob();
    if ("getContext" in media) return await jpegOf(media as OffscreenCanvas);
    // To `fetch`, a file that cannot be read looks like a network that is down.
    if ("stream" in media) {
      const reader = media.stream().getReader();
      await reader.read();
      await reader.cancel();
    }
    return media;
  } catch {
    const causes =
      "getContext" in media
        ? "the canvas is empty, or holds another site's picture"
        : "it is a folder, or has been moved or changed";
    throw new ApiError("unreadable_file", `It cannot be read: ${causes}.`);
  }
}

async function jpegOf(canvas: HTMLCanvasElement | OffscreenCanvas): Promise<Blob> {
  if ("convertToBlob" in canvas) {
    return canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
  }
  return new Promise((resolve, reject) =>
    canvas.toBlob((blob) => (blob ? resolve(blob) : reject()), "image/jpeg", JPEG_QUALITY),
  );
}

/** Of files, only JPEGs: browsers differ from the gateway on which way up any other kind is. */
export const shrinkOnCanvas: Shrink = async (photo, maxSide) => {
  if (typeof OffscreenCanvas === "undefined" || "uri" in photo) return null;
  const source = "getContext" in photo ? (photo as OffscreenCanvas) : new Blob([photo as BlobPart]);
  // What a browser cannot decode goes whole, and the gateway reads it or says what is wrong.
  const picture = await decoded(source).catch(() => null);
  if (!picture) return null;
  try {
    const { width, height } = picture;
    const scale = maxSide / Math.max(width, height);
    if (scale >= 1) return null;
    const smaller = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
    const context = smaller.getContext("2d");
    if (!context) return null;
    context.imageSmoothingQuality = "high";
    context.drawImage(picture, 0, 0, smaller.width, smaller.height);
    return { smaller, width, height, scale };
  } finally {
    picture.close();
  }
};

async function decoded(source: Blob | HTMLCanvasElement | OffscreenCanvas) {
  if (source instanceof Blob) {
    if (source.size < WORTH_SHRINKING_BYTES) return null;
    const head = await source.slice(0, METADATA_BYTES).arrayBuffer();
    const text = new TextDecoder("latin1").decode(head);
    if (!text.startsWith("\xff\xd8\xff") || UNUSUAL_TURN.test(text)) return null;
  }
  return createImageBitmap(source);
}

/** Whether the gateway found a face too small to judge, which it may not be in the original. */
export const wantsMorePixels = ({ faces }: Analysis): boolean =>
  (faces ?? []).some(
    ({ box, problems }) =>
      problems?.includes("too_small") || Math.min(box.x2 - box.x1, box.y2 - box.y1) < 20,
  );

/** The answer for a smaller photo, in the pixels of the original. */
export function enlarged(answer: Analysis, width: number, height: number): Analysis {
  const scales = { x: width / answer.image.width, y: height / answer.image.height };
  const mapped = withNumbers(answer, (name, value) =>
    /^[xy][12]?$/.test(name) ? Math.round(value * scales[name[0] as "x" | "y"] * 10) / 10 : value,
  );
  return { ...mapped, image: { ...answer.image, width, height } };
}

/** A copy with each number changed by its field's name. A model's own labels are no fields. */
export function withNumbers<Value>(
  value: Value,
  change: (name: string, value: number) => number,
): Value {
  if (Array.isArray(value)) return value.map((item) => withNumbers(item, change)) as Value;
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([name, field]) => {
    if (["scores", "action_units", "extra"].includes(name)) return [name, field];
    return [name, typeof field === "number" ? change(name, field) : withNumbers(field, change)];
  });
  return Object.fromEntries(fields);
}
