import { Client } from "./client.js";

const ADVICE = {
  too_small: "Come closer.",
  cut_off: "Keep your whole face in the picture.",
  turned: "Face the camera.",
  tilted: "Hold your head straight.",
  eyes_closed: "Open your eyes.",
  blurred: "Hold the camera still.",
  too_dark: "Find more light.",
  too_bright: "Move out of the glare.",
  covered: "Uncover your eyes and mouth.",
};

async function token() {
  const response = await fetch("token", { method: "POST" });
  if (!response.ok) throw new Error("Photos cannot be checked now. Try again in a minute.");
  return response.text();
}

const gateway = fetch("gateway.json").then(async (found) => new Client({ ...(await found.json()), token }));
const { photo, verdict, next } = document.forms[0].elements;
let checking = new AbortController();

async function adviceFor(file, signal) {
  const { faces } = await (await gateway).analyze(file, { features: ["attributes"], signal });
  if (faces.length !== 1) return [faces.length ? "Choose a photo of you alone." : "We found no face."];
  return faces[0].problems?.map((problem) => ADVICE[problem]) ?? ["We could not judge this photo."];
}

photo.onchange = async () => {
  checking.abort();
  const { signal } = (checking = new AbortController());
  [verdict.value, next.disabled] = [photo.files[0] ? "Checking…" : "", true];
  if (!photo.files[0]) return;
  const advice = await adviceFor(photo.files[0], signal).catch((error) => [error.message]);
  if (!signal.aborted) [verdict.value, next.disabled] = [advice.join(" ") || "That is a good photo.", advice.length > 0];
};

document.forms[0].onsubmit = (event) => {
  event.preventDefault();
  // A page can be altered, so a real server checks the photo again before it keeps it.
  verdict.value = "A real site would now make your account. This example keeps nothing.";
};
