// The JSON API. The token stays in this tab's storage, since a cookie would go to every port of the host.

const given = new URLSearchParams(location.search).get("token");
if (given !== null) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}
// A header takes bytes, one for each character.
const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token") ?? ""));

const READ_TIMEOUT = 10_000;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(message, status, line = null) {
    super(message);
    Object.assign(this, { status, line });
  }
}

async function call(path, options) {
  let response, text, data;
  try {
    const headers = { ...options.headers, Authorization: `Bearer ${token}` };
    response = await fetch(`api/${path}`, { cache: "no-store", ...options, headers });
    text = await response.text();
  } catch {
    throw new ApiError("The console did not answer.", 0);
  }
  const fallback = `The console answered with status ${response.status}.`;
  try {
    data = JSON.parse(text);
  } catch {
    throw new ApiError(fallback, response.status);
  }
  if (!response.ok) throw new ApiError(data.error ?? fallback, response.status, data.line);
  return data;
}

export const get = (path) => call(path, { signal: AbortSignal.timeout(READ_TIMEOUT) });

/** For a route that answers only when something has happened. */
export const wait = (path) => call(path, {});

export const send = (path, body = {}, method = "POST") =>
  call(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
