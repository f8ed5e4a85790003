// What went wrong with a request. `reason` is one of the server's, or UNREACHABLE.

const TIMEOUT_MS = 600_000;

export class Failure extends Error {
  constructor(reason, message = "") {
    super(message);
    this.reason = reason;
  }
}

/** Gives `{ response, body }`, whatever the status, provided that the answer is JSON. */
export async function fetchJson(url, options = {}) {
  let response;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return { response, body: await response.json() };
  } catch (error) {
    throw new Failure(
      "UNREACHABLE",
      response?.ok === false ? `HTTP ${response.status}` : error.message,
    );
  }
}
