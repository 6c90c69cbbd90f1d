// Keeping work in the browser and saving it as a sheet, for both pages.
"use strict";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @type {Map<string, string>} What the browser refused to keep. */
const unkept = new Map();

/** Work that the browser keeps when its tab is closed. @param {string} name */
function recall(name) {
  try {
    return JSON.parse(unkept.get(name) ?? localStorage.getItem(`plantbench/${window.DATA.key}/${name}`) ?? "null");
  } catch {
    byId("forgetful").hidden = false;
    return null;
  }
}

/** @param {string} name @param {unknown} value */
function remember(name, value) {
  try {
    localStorage.setItem(`plantbench/${window.DATA.key}/${name}`, JSON.stringify(value));
    unkept.delete(name);
  } catch {
    unkept.set(name, JSON.stringify(value));
    byId("forgetful").hidden = false;
  }
}

/** With a leading apostrophe, if a spreadsheet would run it as a formula. @param {string} text */
function guarded(text) {
  return text.replace(/^('*[=+\-@\t\r])/, "'$1");
}

/** @param {string} name @param {(string | number)[][]} rows */
function saveCsv(name, rows) {
  const quoted = rows.map((row) => row.map((cell) => `"${String(cell).replaceAll('"', '""')}"`));
  const text = "\ufeff" + quoted.map((row) => row.join(",") + "\n").join(""); // Excel needs the mark for UTF-8.
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = name;
  link.click();
}
