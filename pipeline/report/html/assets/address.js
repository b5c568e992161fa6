// The part of the URL after # holds what the reader has chosen. A control only writes there, and the page, controls
// included, is drawn from there. So a link, a reload and Back all show the same thing.

let settings = new URLSearchParams(location.hash.slice(1));
let typedKey = null;
const followers = [];

// Calls `show` now, and whenever one of these settings changes.
function follow(keys, show) {
  let shown;
  const check = () => {
    const wanted = JSON.stringify(keys.map((key) => settings.getAll(key)));
    if (wanted !== shown) show();
    shown = wanted;
  };
  followers.push(check);
  check();
}

// A value is text, a list or null. Typing on in one box makes one step of history.
function choose(changes, typed = null) {
  for (const [key, values] of Object.entries(changes)) {
    settings.delete(key);
    for (const value of [values].flat()) if (value !== null) settings.append(key, value);
  }
  history[typed && typed === typedKey ? "replaceState" : "pushState"](null, "", `#${settings}`);
  typedKey = typed;
  followers.forEach((check) => check());
}

addEventListener("popstate", () => {
  settings = new URLSearchParams(location.hash.slice(1));
  typedKey = null;
  followers.forEach((check) => check());
});

// A list whose value is the setting `key`. `resets` are the settings that a new value makes void.
function boundChoice(key, values, usual, resets = {}) {
  const [label, select] = choice(key, values, null, () => {
    const value = values[select.selectedIndex];
    choose({ [key]: value === usual ? null : value, ...resets });
  });
  follow([key], () => {
    const wanted = settings.get(key) ?? usual;
    if (!values.includes(wanted)) select.append(new Option(wanted, values.push(wanted) - 1)); // A link from another night.
    select.selectedIndex = values.indexOf(wanted);
  });
  return label;
}

function boundSearch(key, properties, resets) {
  const input = element("input", { type: "search", autocomplete: "off", ...properties });
  let timer;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => choose({ [key]: input.value || null, ...resets }, key), 150);
  };
  follow([key], () => {
    clearTimeout(timer);
    if (input.value !== (settings.get(key) ?? "")) input.value = settings.get(key) ?? "";
  });
  return input;
}
