// Clicking the corners of trays. The grid and its names are those of `plantbench pots`, which a test checks.
"use strict";
{
  /** @typedef {number[]} Point */
  /** @typedef {{ name: string, rows: number, columns: number, corners: Point[] }} Tray */

  const { cameras } = window.DATA;
  const PROMPTS = [
    "Click the tray's outer corner at pot A1.",
    "Click the corner at the other end of row A.",
    "Click the next corner, going on round.",
    "Click the last corner.",
    "Check the names against the real tray: a mirrored grid swaps lots. A further click moves the nearest corner.",
  ];
  /** @type {Tray[][]} */
  const trays = recall("trays") ?? cameras.map((each) => [{ name: each.firstTray, rows: 4, columns: 6, corners: [] }]);
  let [camera, chosen] = [0, 0];

  /** @param {number} row @returns {string} A to Z, then AA. */
  const rowName = (row) => (row >= 26 ? rowName(Math.floor(row / 26) - 1) : "") + String.fromCharCode(65 + (row % 26));

  /** From a column and a row to the frame, in perspective. @param {Tray} tray @param {Point} place */
  const project = ({ corners, rows, columns }, [column, row]) => {
    const [[x0, y0], [x1, y1], [x2, y2], [x3, y3]] = corners;
    const [u, v, sx, sy] = [column / columns, row / rows, x0 - x1 + x2 - x3, y0 - y1 + y2 - y3];
    const determinant = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
    const g = (sx * (y3 - y2) - sy * (x3 - x2)) / determinant;
    const h = (sy * (x1 - x2) - sx * (y1 - y2)) / determinant;
    return [0, 1].map((axis) => {
      const [first, second, , last] = corners.map((corner) => corner[axis]);
      return (first + u * (second * (1 + g) - first) + v * (last * (1 + h) - first)) / (1 + g * u + h * v);
    });
  };

  /** Whether there are four corners, with a turn the same way at each. @param {Tray} tray */
  const isWhole = ({ corners }) => {
    const turns = corners.map(([x, y], number) => {
      const [[ax, ay], [bx, by]] = [1, 2].map((step) => corners[(number + step) % corners.length]);
      return Math.sign((ax - x) * (by - ay) - (ay - y) * (bx - ax));
    });
    return corners.length === 4 && Math.abs(turns.reduce((sum, turn) => sum + turn)) === 4;
  };

  /** A pot's box goes through the middles of its cell's sides. @param {Tray} tray */
  const potsOf = (tray) =>
    Array.from({ length: isWhole(tray) ? tray.rows * tray.columns : 0 }, (_, number) => {
      const [row, column] = [Math.floor(number / tray.columns), number % tray.columns];
      const middles = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]].map(([x, y]) => project(tray, [column + x, row + y]));
      const box = [Math.min, Math.max].flatMap((end) => [0, 1].map((axis) => end(...middles.map((each) => each[axis]))));
      const cell = `${rowName(row)}${column + 1}`;
      return { cell, name: tray.name ? `${tray.name}-${cell}` : cell, row, column, box: box.map(Math.round) };
    });

  /** @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] */
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
    made.textContent = text;
    return made;
  };

  const show = () => {
    const { picture, width, height } = cameras[camera];
    const tray = trays[camera][chosen];
    const grid = trays[camera].flatMap(potsOf).flatMap(({ cell, box: [x, y, right, bottom] }) => [
      shape("rect", { x, y, width: right - x, height: bottom - y }),
      shape("text", { x: (x + right) / 2, y: (y + bottom) / 2, "font-size": (right - x) / 3.5 }, cell),
    ]);
    const dots = tray.corners.map(([cx, cy]) => shape("circle", { cx, cy, r: width / 120 }));
    byId("frame").setAttribute("viewBox", `0 0 ${width} ${height}`);
    byId("frame").replaceChildren(shape("image", { href: picture, width, height }), ...grid, ...dots);
    byId("tray").replaceChildren(...trays[camera].map((_, number) => new Option(`Tray ${number + 1}`, String(number))));
    for (const [id, value] of Object.entries({ tray: chosen, rows: tray.rows, columns: tray.columns, name: tray.name })) {
      if (document.activeElement !== byId(id) || id === "tray") byId(id).value = String(value);
    }
    const isTwisted = tray.corners.length === 4 && !isWhole(tray);
    byId("message").textContent = isTwisted ? "These do not go round a tray. Start again." : PROMPTS[tray.corners.length];
    remember("trays", trays);
  };

  /** @param {string} id @param {string} kind @param {(tray: Tray, event: any) => unknown} change */
  const on = (id, kind, change) =>
    byId(id).addEventListener(kind, (event) => {
      change(trays[camera][chosen], event);
      show();
    });

  on("frame", "click", ({ corners }, event) => {
    const toFrame = event.currentTarget.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toFrame);
    const distances = corners.map(([cornerX, cornerY]) => Math.hypot(cornerX - x, cornerY - y));
    const number = corners.length < 4 ? corners.length : distances.indexOf(Math.min(...distances));
    const { width, height } = cameras[camera];
    corners[number] = [Math.max(0, Math.min(x, width)), Math.max(0, Math.min(y, height))].map(Math.round);
  });
  for (const side of /** @type {const} */ (["rows", "columns"])) {
    on(side, "input", (tray) => (tray[side] = Math.max(1, Math.min(Math.round(Number(byId(side).value)), 99))));
  }
  on("name", "input", (tray) => (tray.name = byId("name").value.trim()));
  on("again", "click", (tray) => (tray.corners = []));
  on("tray", "change", () => (chosen = Number(byId("tray").value)));
  on("camera", "change", () => ([camera, chosen] = [Number(byId("camera").value), 0]));
  on("another", "click", (tray) => {
    chosen = trays[camera].length;
    trays[camera].push({ ...tray, name: `${cameras[camera].firstTray}T${chosen + 1}`, corners: [] });
  });

  /** Why the trays cannot be saved yet, if there is a reason. */
  const obstacle = () => {
    const begun = trays.flat().filter((tray) => tray.corners.length);
    if (!begun.length || !begun.every(isWhole)) return "Each tray needs four corners that go round it.";
    return new Set(begun.map((tray) => tray.name.toLowerCase())).size < begun.length ? "Two trays have one name." : "";
  };

  byId("save").onclick = () => {
    const rows = cameras.flatMap(({ folder }, number) =>
      trays[number].flatMap((tray) =>
        potsOf(tray).map((pot) => [guarded(pot.name), guarded(tray.name), pot.row + 1, pot.column + 1, ...pot.box, guarded(folder)]),
      ),
    );
    const unmarked = cameras.filter((_, number) => !trays[number].some(isWhole)).map((each) => each.folder);
    const lacking = unmarked.length ? ` It has no pots for ${unmarked.join(", ")}.` : "";
    const saved = `Saved ${rows.length} pots. Move pots.csv into the time-lapse's folder, and repeat the command.`;
    byId("message").textContent = obstacle() || saved + lacking;
    if (!obstacle()) saveCsv("pots.csv", [["pot", "tray", "row", "column", "xmin", "ymin", "xmax", "ymax", "camera"], ...rows]);
  };

  byId("camera").append(...cameras.map((each, number) => new Option(each.folder, String(number))));
  byId("camera").hidden = cameras.length === 1;
  show();
}
