// Finds a credential that the server accepts, and asks for one if need be.

import { call } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { Failure, fetchJson } from "../core/failure.js";
import { t } from "../core/language.js";
import { leaveForProvider, returnFromProvider } from "../core/oidc.js";
import {
  caller,
  credential,
  dropCredential,
  keepCredential,
  signInByLink,
} from "../core/session.js";
import { textField } from "../widgets/fields.js";
import { brand, languageButton } from "../widgets/shell.js";
import { failed, loading } from "../widgets/states.js";

/** Resolves once `caller` is known. */
export async function signedIn() {
  signInByLink();
  fill(document.body, loading());
  let [ways, problem] = [{}, null];
  try {
    ways = (await fetchJson("console/sign-in.json")).body;
    await returnFromProvider();
    if (credential() || ways.anonymous) return await identify();
  } catch (error) {
    problem = error;
  }
  const followLink = () => signInByLink() && location.reload();
  addEventListener("hashchange", followLink);
  await new Promise((resolve) => fill(document.body, signInPage(ways, problem, resolve)));
  removeEventListener("hashchange", followLink);
}

async function identify() {
  try {
    Object.assign(caller, await call("GetCaller"));
  } catch (error) {
    // Through an outage the credential stays, so that reloading is enough afterwards.
    if (["UNAUTHENTICATED", "PERMISSION_DENIED"].includes(error.reason)) dropCredential();
    throw error;
  }
}

function signInPage({ provider }, problem, onSignedIn) {
  document.title = `${t("Sign in")} · edmd`;
  const outcome = h("div", problem && failed(problem));
  const report = (error) => fill(outcome, failed(error));
  const attributes = { type: "password", required: true, autofocus: !provider };
  const key = textField("key", t("Key"), { ...attributes, autocomplete: "current-password" });

  function withKey(event) {
    event.preventDefault();
    const token = key.control.value.trim();
    if (!/^[!-~]+$/.test(token)) return report(new Failure("UNAUTHENTICATED"));
    keepCredential({ token });
    identify().then(onSignedIn, report);
  }
  const withProvider = () => leaveForProvider(provider).catch(report);
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit: withKey },
      h("header", brand(), languageButton()),
      h("h1", t("Sign in")),
      outcome,
      provider &&
        button(t("Use single sign-on"), withProvider, { class: "primary", autofocus: true }),
      key.element,
      h("button", { class: !provider && "primary" }, t("Sign in with the key")),
    ),
  );
}
