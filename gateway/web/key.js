// The API key, which lives only as long as the browser's tab.
import { $ } from "./dom.js";

const NOT_IN_A_KEY = /[^ -~]/u;

export function apiKey() {
  const key = sessionStorage.getItem("key") ?? "";
  return NOT_IN_A_KEY.test(key) ? "" : key;
}

export function askForKey() {
  $("key-form").hidden = false;
  $("key").focus();
}

export function whenKeyChanges(act) {
  // Chat programs and documents add invisible characters to what is copied from them.
  const typed = () => $("key").value.replace(/\p{Cf}/gu, "").trim();
  $("key").oninput = () => {
    const odd = typed().match(NOT_IN_A_KEY)?.[0];
    $("key").setCustomValidity(odd ? `A key cannot hold the character ${odd}. Copy it again, without any quotes.` : "");
  };
  $("key-form").onreset = () => {
    $("key").setCustomValidity("");
    $("key-form").hidden = true;
  };
  $("key-form").onkeydown = ({ key }) => {
    if (key === "Escape") $("key-form").reset();
  };
  $("key-form").onsubmit = (event) => {
    event.preventDefault();
    const key = typed();
    $("key-form").reset();
    if (!key) return;
    sessionStorage.setItem("key", key);
    act();
  };
}
