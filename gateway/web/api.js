// The client as the page sets it up, and its errors in the page's words.
import { Client } from "./client.js";
import { apiKey, askForKey } from "./key.js";

/** It sends photos whole and tries nothing again, so that the page shows what curl would. */
export const client = (more) =>
  new Client({
    url: new URL(".", location.href).href,
    get apiKey() {
      return apiKey();
    },
    maxSide: Infinity,
    retries: 0,
    reconnectS: 0,
    ...more,
  });

export function explained({ code, message }) {
  if (code === "unreadable_file") return `${message} Choose the file again.`;
  if (code === "missing_image") return "The file is empty. It may not have finished copying.";
  if (code !== "unauthorized") return message;
  askForKey();
  return apiKey() ? "That API key was not accepted." : "Enter the API key.";
}

/** The command that does what the page did. A sample has a `url`, since the user has no such file. */
export function curlCommand(route, options, { name, url }, ...more) {
  const query = `${new URLSearchParams(options)}`.replaceAll("%2C", ",");
  const path = `v1/${route}${query && "?"}${query}`;
  const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const whole = (address) => quoted(new URL(address, location.href).href);
  const key = apiKey() ? ['-H "X-API-Key: $GATEWAY_API_KEY"'] : [];
  // --data-binary takes the name as it is, where -F would read commas and semicolons in it.
  const post = ["curl", ...key, "--data-binary", url ? "@-" : quoted(`@./${name}`), whole(path), ...more.map(quoted)];
  return (url ? `curl -s ${whole(url)} | ` : "") + post.join(" ");
}
