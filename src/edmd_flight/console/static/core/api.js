// Calls the server's HTTP routes under the caller's own credential.

import { Failure, fetchJson } from "./failure.js";
import { renewToken } from "./oidc.js";
import { credential } from "./session.js";

const underway = new Map();

/** Any gRPC method. Fields that are `undefined` are left out. */
export function call(method, fields = {}) {
  return post(`methods/${method}`, fields);
}

/** Like `call`, but gives null where the server finds nothing. */
export async function lookUp(method, fields) {
  try {
    return await call(method, fields);
  } catch (error) {
    if (error.reason === "NOT_FOUND") return null;
    throw error;
  }
}

export async function readTable(name, fields) {
  return (await post(`tables/${name}`, fields)).rows;
}

export function archiveStatus() {
  return send("archive/status");
}

/** Gives a report for each file, including those that were refused. */
export async function upload(file, options) {
  const body = new FormData();
  for (const [name, value] of Object.entries(options)) body.append(name, value ?? "");
  body.append("file", file);
  return (await send("imports", { method: "POST", body })).files;
}

/** Panels that ask the same at the same time share one request. */
function post(path, fields) {
  const body = JSON.stringify(fields);
  const key = path + body;
  if (!underway.has(key)) {
    const headers = { "Content-Type": "application/json" };
    const answer = send(path, { method: "POST", headers, body });
    underway.set(key, answer.finally(() => underway.delete(key)));
  }
  return underway.get(key);
}

/** After a change, an answer that was asked for before it must not be shared any more. */
export function forgetUnderway() {
  underway.clear();
}

async function send(path, options = {}) {
  const attempt = (token) => {
    const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    return fetchJson(`api/v1/${path}`, { ...options, headers });
  };
  const token = credential()?.token;
  let { response, body } = await attempt(token);
  if (response.status === 401 && credential()?.renewal) {
    if (credential().token === token) await renewToken();
    ({ response, body } = await attempt(credential().token));
  }
  if (response.ok || body.files) return body;
  throw new Failure(body.reason, body.message);
}
