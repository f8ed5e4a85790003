// The caller's credential, which lives as long as the tab, and what it may do.

const CREDENTIAL = "edmd.credential";

/** The answer of GetCaller, once signed in. */
export const caller = { actions: [] };

/** `{ token }`, and `renewal` if an identity provider can replace the token. */
export function credential() {
  return JSON.parse(sessionStorage.getItem(CREDENTIAL));
}

export function keepCredential(stated) {
  sessionStorage.setItem(CREDENTIAL, JSON.stringify(stated));
}

export function dropCredential() {
  sessionStorage.removeItem(CREDENTIAL);
}

/** Takes the key out of an address such as "#/worklist?key=…". Says whether there was one. */
export function signInByLink() {
  const [path, search] = location.hash.split(/\?(.*)/s);
  const query = new URLSearchParams(search);
  if (!query.has("key")) return false;
  keepCredential({ token: query.get("key") });
  query.delete("key");
  history.replaceState(null, "", query.size ? `${path}?${query}` : path);
  return true;
}

export function randomText() {
  const bytes = crypto.getRandomValues(new Uint8Array(24));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
