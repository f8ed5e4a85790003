// Texts are written in English, and de.json has their German.

const CHOICE = "edmd.language";

const preferred = navigator.languages.find((tag) => /^(de|en)\b/.test(tag)) ?? "en";
export const language = localStorage.getItem(CHOICE) ?? preferred.slice(0, 2);
document.documentElement.lang = language;

const texts = language === "de" ? await (await fetch("console/de.json")).json() : {};

/** `text` must be a literal, for the test that holds de.json to the sources. */
export function t(text, values = {}) {
  return (texts[text] ?? text).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

export function switchLanguage() {
  localStorage.setItem(CHOICE, language === "de" ? "en" : "de");
  location.reload();
}
