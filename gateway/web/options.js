// The form of options.
import { $ } from "./dom.js";

const DEFAULT_FEATURES = "faces,emotions,bodies,furniture";
const OF_A_FACE = ["emotions", "attributes"];

const box = (feature) => $("options").querySelector(`[value=${feature}]`);

export const features = () => new FormData($("options")).getAll("features");

/** Those that are not at their default. */
export function options() {
  if (!features().length) throw new Error("Choose at least one thing to look for.");
  const wrong = $("options").querySelector("input:invalid");
  if (wrong) throw new Error(`${wrong.labels[0].textContent.trim()}: ${wrong.validationMessage}`);
  const chosen = [...new FormData($("options"))].filter(([name, value]) => name !== "features" && value);
  if (`${features()}` !== DEFAULT_FEATURES) chosen.push(["features", `${features()}`]);
  return Object.fromEntries(chosen);
}

/** An emotion or a pose needs its face. */
export function keepConsistent({ name, value, checked }) {
  if (name !== "features") return;
  if (checked && OF_A_FACE.includes(value)) box("faces").checked = true;
  if (!checked && value === "faces") for (const feature of OF_A_FACE) box(feature).checked = false;
}
