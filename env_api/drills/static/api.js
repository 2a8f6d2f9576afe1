// Calls to the server.

const DEADLINE_MS = 320_000;

export class Refusal extends Error {}

/** A GET, or with a body a POST. `key` is a drill's. */
export async function call(path, body, key) {
  const headers = { "Content-Type": "application/json", "X-Drill-Name": encodeURIComponent(myName()) };
  if (key) headers["X-Drill-Key"] = encodeURIComponent(key);
  const request = { headers, cache: "no-store", signal: AbortSignal.timeout(DEADLINE_MS) };
  if (body) Object.assign(request, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });
  const reply = await fetch(`drills/${path}`, request).catch(() => {
    throw new Error("The server does not answer.");
  });
  const content = await reply.json().catch(() => ({}));
  if (reply.ok) return content;
  const { detail = `The server answered ${reply.status}.` } = content;
  throw new (reply.status < 500 ? Refusal : Error)(detail[0].toUpperCase() + detail.slice(1));
}

/** Each tab keeps its own name, and a new tab starts from the last one given. */
export const myName = () => sessionStorage.getItem("warroom.name") ?? localStorage.getItem("warroom.name") ?? "";
export function setMyName(name) {
  for (const storage of [sessionStorage, localStorage]) storage.setItem("warroom.name", name.trim());
}

/** Runs `work` again and again, a pause apart, until the screen is left. */
export async function every(pauseMs, left, work) {
  while (!left.aborted) {
    await work();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
