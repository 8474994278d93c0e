// Keeping the user's work in the browser.
//
// Each browser tab has a copy of its own, so that two tabs never overwrite each other's work. A tab that is newly
// opened starts from what was saved last.

const PREFIX = "maskgan.1.";

/** Fires "full" when something could not be kept, and "kept" when everything is again. */
export const storage = new EventTarget();

const unsaved = new Set();

export function load(name) {
  const saved = sessionStorage.getItem(PREFIX + name) ?? localStorage.getItem(PREFIX + name) ?? "null";
  write(sessionStorage, name, saved);
  return JSON.parse(saved);
}

/** Returns whether there was room. */
export function save(name, value) {
  const saved = JSON.stringify(value);
  const isKept = [sessionStorage, localStorage].map((store) => write(store, name, saved)).every(Boolean);
  if (isKept) unsaved.delete(name);
  else unsaved.add(name);
  storage.dispatchEvent(new Event(unsaved.size ? "full" : "kept"));
  return isKept;
}

/** For what is not the user's own work, and so must not replace the work of another browser tab. */
export function saveForReload(name, value) {
  write(sessionStorage, name, JSON.stringify(value));
}

export function clearSaved() {
  for (const store of [sessionStorage, localStorage]) {
    for (const key of Object.keys(store)) if (key.startsWith(PREFIX)) store.removeItem(key);
  }
}

/** Restores a field that has an id, and saves it whenever the user changes it. */
export function keepField(field) {
  const property = field.type === "checkbox" ? "checked" : "value";
  const saved = load(`field.${field.id}`);
  if (saved !== null) field[property] = saved;
  field.addEventListener("input", () => save(`field.${field.id}`, field[property]));
}

function write(store, name, saved) {
  try {
    store.setItem(PREFIX + name, saved);
    return true;
  } catch {
    return false;
  }
}
