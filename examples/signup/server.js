// Serves the sign-up page, and gives it tokens. Only this server knows the gateway's key.
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { Client } from "vision-gateway-client";

const { GATEWAY_URL: url = "http://127.0.0.1:8080", GATEWAY_API_KEY: apiKey, PORT = 3000 } = process.env;
if (!apiKey) throw new Error("Set GATEWAY_API_KEY to one of the gateway's keys.");
const gateway = new Client({ url, apiKey });

const file = (address) => readFileSync(new URL(address, import.meta.url));
const FILES = new Map([
  ["/", ["text/html", file("index.html")]],
  ["/page.js", ["text/javascript", file("page.js")]],
  ["/client.js", ["text/javascript", file(import.meta.resolve("vision-gateway-client"))]],
  ["/gateway.json", ["application/json", JSON.stringify({ url })]],
]);

async function answer({ method, url: path, socket }) {
  if (method !== "POST" || path !== "/token") return FILES.get(path);
  // Someone who signs up has no id yet, so their address stands in. The gateway logs a subject.
  const subject = createHmac("sha256", apiKey).update(socket.remoteAddress).digest("hex");
  const { token } = await gateway.createToken({ subject, ttl_s: 300, rate_limit: "10/minute" });
  return ["text/plain", token];
}

createServer(async (request, response) => {
  try {
    const [type, body] = (await answer(request)) ?? [];
    response.writeHead(body ? 200 : 404, { "Content-Type": type ?? "text/plain" }).end(body);
  } catch (error) {
    console.error(error.message);
    response.writeHead(502).end();
  }
}).listen(PORT, "127.0.0.1", () => console.log(`Open http://127.0.0.1:${PORT}`));
