// Setting and correcting each pot's onsets.
"use strict";
{
  const data = window.DATA;
  const AROUND = [-3, -2, -1, 0, 1, 2]; // the frames that are shown, counted from the onset

  /**
   * What has been done to a pot in this browser. Onsets are times, since more frames may be added.
   * `sheets` has the answers that onsets.csv may hold without being newer than this.
   * @typedef {{ times: (string | null)[], status: string, accepted: boolean, sheets: string[] }} Work
   */

  /** @param {Pot} pot @param {Frames} frames */
  const timesOf = (pot, frames) => frames.map((frame) => (frame === null ? null : data.timelines[pot.timeline][frame]));

  /** @param {Pot} pot @param {Answer | null} answer */
  const signature = (pot, answer) => (answer ? answer.status || JSON.stringify(timesOf(pot, answer.frames)) : "");

  /** @param {Pot} pot @returns {Work | null} */
  const workOn = (pot) => {
    const work = recall(`pot/${pot.name}`);
    return work && (!pot.saved || work.sheets.includes(signature(pot, pot.saved))) ? work : null;
  };

  /** @param {Pot} pot @returns {Answer} */
  const answerFor = (pot) => {
    const work = workOn(pot);
    if (!work) return pot.saved ?? { frames: pot.suggested, status: "" };
    const times = data.timelines[pot.timeline];
    const frames = work.times.map((time) => (time === null ? -1 : times.findIndex((each) => each >= time)));
    return { frames: frames.map((frame) => (frame < 0 ? null : frame)), status: work.status };
  };

  /** @param {Pot} pot */
  const stateOf = (pot) => {
    const work = workOn(pot);
    if (work) return work.accepted ? "accepted" : "changed";
    return pot.saved ? "accepted" : "suggested";
  };

  /** @param {Pot} pot @param {Answer} answer @param {boolean} accepted */
  const keep = (pot, answer, accepted) => {
    const sheets = new Set([signature(pot, pot.saved), ...(workOn(pot)?.sheets ?? [])]);
    if (accepted) sheets.add(signature(pot, answer));
    remember(`pot/${pot.name}`, { times: timesOf(pot, answer.frames), status: answer.status, accepted, sheets: [...sheets] });
  };

  /** The next pot after this one that is not accepted, or -1. @param {number} from */
  const nextOpen = (from) => {
    const order = data.pots.map((_, step) => (from + 1 + step) % data.pots.length);
    return order.find((number) => stateOf(data.pots[number]) !== "accepted") ?? -1;
  };

  let current = Math.max(0, nextOpen(-1));
  let stage = 0;
  /** @type {number[]} */
  const visited = [];

  /** Set the chosen stage's onset, and keep the others in order with it. @param {number | null} frame */
  const setOnset = (frame) => {
    const pot = data.pots[current];
    const chosen = frame === null ? null : Math.max(0, Math.min(frame, data.timelines[pot.timeline].length - 1));
    const frames = answerFor(pot).frames.map((other, number) => {
      if (number === stage) return chosen;
      if (number < stage) return chosen === null ? other : Math.min(other ?? chosen, chosen);
      return chosen === null || other === null ? null : Math.max(other, chosen);
    });
    keep(pot, { frames, status: "" }, false);
  };

  /** From never, earlier begins at the end, and later at the stage before. @param {number} step */
  const shift = (step) => {
    const pot = data.pots[current];
    const { frames } = answerFor(pot);
    const start = step < 0 ? data.timelines[pot.timeline].length : (frames[stage - 1] ?? -1);
    setOnset((frames[stage] ?? start) + step);
  };

  /** @param {number} number */
  const goTo = (number) => {
    if (number >= 0 && number !== current) visited.push(current);
    [current, stage] = [number >= 0 ? number : current, 0];
  };

  /** @param {string} [status] */
  const accept = (status) => {
    const pot = data.pots[current];
    const answer = answerFor(pot);
    const isUnset = pot.firstStageOnly && !pot.saved && answer.frames[stage] !== null && answer.frames[stage + 1] === null;
    if (isUnset && !status && !answer.status) {
      stage += 1; // Nothing was suggested for the next stage, so its "never" must be looked at.
      return;
    }
    if (status || workOn(pot) || !pot.saved) keep(pot, { ...answer, status: status ?? answer.status }, true);
    goTo(nextOpen(current));
  };

  /** @type {Record<string, (step: number) => unknown>} */
  const actions = {
    arrowleft: (step) => shift(-step),
    arrowright: (step) => shift(step),
    arrowup: () => (stage = Math.max(0, stage - 1)),
    arrowdown: () => (stage = Math.min(data.stages.length - 1, stage + 1)),
    enter: () => accept(),
    n: () => setOnset(null),
    a: () => setOnset(0),
    u: () => accept("unsown"),
    x: () => accept("unusable"),
    s: () => goTo((current + 1) % data.pots.length),
    backspace: () => ([current, stage] = [visited.pop() ?? Math.max(0, current - 1), 0]),
  };

  /** @param {string} tag @param {string} className @param {...(Node | string)} children */
  const element = (tag, className, ...children) => {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  };

  /** @param {Pot} pot @param {number} frame @returns {[string, number]} its sheet, and its place there */
  const placeOf = (pot, frame) => {
    const inSheet = data.sheetColumns ** 2;
    return [`strips/${pot.strip}-${Math.floor(frame / inSheet)}.jpg`, frame % inSheet];
  };

  /** @param {Pot} pot @param {number} frame @param {[string, number]} where @param {number} [ofStage] */
  const tile = (pot, frame, [src, place], ofStage) => {
    const time = data.timelines[pot.timeline][frame];
    if (!time) return element("figure", "");
    const sheet = Object.assign(new Image(), { src, alt: "" });
    const [left, top] = [place % data.sheetColumns, Math.floor(place / data.sheetColumns)];
    sheet.style.cssText = `width: ${100 * data.sheetColumns}%; left: ${-100 * left}%; top: ${-100 * top}%`;
    const figure = element("figure", "", element("div", "tile", sheet), element("figcaption", "", time.slice(5, 16)));
    figure.onclick = () => {
      stage = ofStage ?? stage;
      setOnset(frame);
      show();
    };
    return figure;
  };

  /** @param {Pot} pot @param {number | null} onset @param {number} number */
  const filmstrip = (pot, onset, number) => {
    const times = data.timelines[pot.timeline];
    const tiles = AROUND.map((offset) => {
      const frame = (onset ?? times.length - 1) + offset;
      const figure = tile(pot, frame, placeOf(pot, frame), number);
      figure.classList.toggle("onset", frame === onset);
      return figure;
    });
    const verdict = onset === null ? "never" : onset === 0 ? "already up" : times[onset].slice(0, 16);
    const title = element("h2", "", `${data.stages[number]}: ${verdict}`);
    title.onclick = () => {
      stage = number;
      show();
    };
    return element("section", number === stage ? "chosen" : "", title, element("div", "strip", ...tiles));
  };

  const show = () => {
    const pot = data.pots[current];
    const { frames, status } = answerFor(pot);
    const states = data.pots.map(stateOf);
    const accepted = states.filter((state) => state === "accepted").length;
    byId("name").textContent = pot.name;
    byId("state").textContent = status || states[current];
    byId("state").dataset.state = states[current];
    byId("pots").value = String(current);
    byId("progress").textContent = `${accepted} of ${states.length} accepted`;
    byId("message").hidden = accepted < states.length;
    byId("message").textContent = "Every pot is accepted. Save onsets.csv, and move it into the time-lapse's folder.";
    byId("stages").replaceChildren(...frames.map((frame, number) => filmstrip(pot, frame, number)));
    const overview = `strips/${pot.strip}-overview.jpg`;
    byId("overview").replaceChildren(...pot.moments.map((frame, place) => tile(pot, frame, [overview, place])));
    const next = data.pots[(current + 1) % data.pots.length];
    for (const frame of next.suggested) if (frame !== null) new Image().src = placeOf(next, frame)[0];
  };

  /** A pot's cells, up to the columns that the user added. @param {Pot} pot */
  const cellsOf = (pot) => {
    const times = data.timelines[pot.timeline];
    const { frames, status } = answerFor(pot);
    const seen = frames.map((frame) => (status ? null : frame));
    const onsets = seen.map((frame) => (frame === null ? "never" : frame ? times[frame] : `by ${times[0]}`));
    const looks = seen.map((frame) => (frame ? times[frame - 1] : ""));
    return [guarded(pot.name), ...onsets, ...looks, times[times.length - 1], status];
  };

  byId("save").onclick = () => {
    const rows = new Map(data.rows);
    for (const pot of data.pots.filter((each) => workOn(each)?.accepted)) {
      const cells = cellsOf(pot);
      rows.set(pot.name, data.columns.map((_, column) => cells[column] ?? rows.get(pot.name)?.[column] ?? ""));
    }
    const changed = data.pots.filter((pot) => stateOf(pot) === "changed").map((pot) => pot.name);
    const leftOut = changed.length ? ` The changes to ${changed.join(", ")} are not accepted, so it lacks them.` : "";
    byId("message").hidden = false;
    byId("message").textContent = rows.size
      ? `Saved ${rows.size} pots. Move the file into the time-lapse's folder, as onsets.csv.${leftOut}`
      : "No pot is accepted yet, so there is nothing to save.";
    const names = [...rows.keys()].sort((one, other) => one.localeCompare(other, "en", { numeric: true }));
    if (rows.size) saveCsv("onsets.csv", [data.columns, ...names.map((name) => rows.get(name) ?? [])]);
    byId("save").blur();
  };

  byId("pots").append(...data.pots.map((pot, number) => new Option(`${number + 1}. ${pot.name}`, String(number))));
  byId("pots").onchange = () => {
    goTo(Number(byId("pots").value));
    byId("pots").blur();
    show();
  };
  for (const button of document.querySelectorAll("nav button")) {
    button.addEventListener("click", () => {
      actions[button.getAttribute("data-key")?.toLowerCase() ?? ""](1);
      /** @type {HTMLElement} */ (button).blur(); // Enter would otherwise press it again.
      show();
    });
  }
  document.onkeydown = (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target !== document.body) return;
    event.preventDefault();
    if (event.repeat && !event.key.startsWith("Arrow")) return; // A key that is held must not accept pots unseen.
    action(event.shiftKey ? 10 : 1);
    show();
  };
  document.title = `Review ${data.title}`;
  document.body.style.setProperty("--margin", `${(100 * data.margin) / (1 + 2 * data.margin)}%`);
  show();
}
