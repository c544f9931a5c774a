// Draws the page of `tilegen inspect --html`. Whatever the report holds goes in as text nodes, never as markup.
"use strict";
const report = JSON.parse(document.getElementById("report").textContent);
const ROW = 0, COLUMN = 1, WARP = 32, SITES_SHOWN = 6;

function fill(parent, node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return parent.appendChild(node);
}

function add(parent, tag, attributes = {}, ...children) {
  return fill(parent, document.createElement(tag), attributes, children);
}

function draw(parent, tag, attributes = {}, ...children) {
  return fill(parent, document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function picture(parent, width, height, description) {
  return draw(parent, "svg", {width, height, viewBox: `0 0 ${width} ${height}`, role: "img",
                              "aria-label": description});
}

// A label that does not fit is left to the tooltip.
function cell(svg, x, y, width, height, hue, label, tooltip) {
  const colour = hue === null ? "#c9ced4" : `oklch(0.86 0.08 ${hue * 137.5 + 250})`;
  draw(draw(svg, "rect", {x, y, width, height, fill: colour}), "title", {}, tooltip);
  if (label.length * 6.7 + 1 <= width && height >= 11)
    draw(svg, "text", {x: x + width / 2, y: y + height / 2}, label);
}

function axisLabel(svg, x, y, label) {
  draw(svg, "text", {x, y, class: "axis"}, label);
}

function section(id, heading, explanation) {
  const node = add(document.body, "section", {id});
  add(node, "h2", {}, heading);
  if (explanation) add(node, "p", {}, explanation);
  return node;
}

function panel(parent, id, heading) {
  const node = add(parent, "div", {id});
  add(node, "h3", {}, heading);
  return node;
}

function table(parent, headings, rows) {
  const node = add(parent, "table"), style = value => (typeof value === "number" ? {class: "number"} : {});
  const head = add(node, "tr");
  headings.forEach((heading, i) => add(head, "th", style(rows[0][i]), heading));
  for (const row of rows) {
    const line = add(node, "tr");
    for (const value of row) add(line, "td", style(value), value);
  }
}

// A menu, and below it whatever `show` draws for the chosen item.
function chooser(parent, label, items, describe, show) {
  const menu = add(parent, "select", {"aria-label": label}), view = add(parent, "div", {class: "columns"});
  for (const item of items) add(menu, "option", {}, describe(item));
  menu.onchange = () => {
    view.replaceChildren();
    show(view, items[menu.selectedIndex]);
  };
  menu.onchange();
}

// ---- The summary ----

function showSummary() {
  document.title = `${report.name} for ${report.arch}`;
  add(document.body, "h1", {}, document.title);
  add(document.body, "p", {id: "subject"}, report.subject);
  const list = add(document.body, "dl", {id: "summary"});
  const row = (name, text) => text && (add(list, "dt", {}, name), add(list, "dd", {}, text));
  const part = (name, facts, describe) => row(name, facts.unknown ? `unknown: ${facts.unknown}` : describe(facts));
  row("Config", report.config);
  row("Why", report.reasons.trim());
  row("Launch", (report.threads ? `${report.threads} threads and ` : "") +
      `${report.shared_bytes} bytes of shared memory a block` +
      (report.cluster_size > 1 ? `, ${report.cluster_size} blocks a cluster` : ""));
  part("Registers", report.resources, ({registers, spill_store_bytes: stored, spill_load_bytes: loaded}) =>
    `${registers} a thread at launch; ` +
    (stored + loaded ? `spills of ${stored} bytes stored and ${loaded} loaded` : "no spills"));
  part("Occupancy", report.occupancy, ({blocks, warps, max_warps, limited_by}) =>
    `${blocks} block${blocks === 1 ? "" : "s"} an SM, ${warps} of ${max_warps} warps; limited by ${limited_by}`);
  if (report.resources.notes)
    row("ptxas", report.resources.notes.map(note => `"${note.ptxas}"\n${note.meaning}`).join("\n") ||
        "has no complaint");
  part("Bank conflicts", report.bank_conflicts, ({extra_passes, accesses, sample, sites}) =>
    `${extra_passes} extra passes in ${accesses} accesses by warps, simulated with ${sample}` +
    sites.slice(0, SITES_SHOWN).map(({kernel, line, extra_passes: count}) => `\n${count} ` +
      (line ? `at line ${line}: ${report.source.split("\n")[line - 1].trim()}` : `in ${kernel}`)).join("") +
    (sites.length > SITES_SHOWN ? `\nand at ${sites.length - SITES_SHOWN} more lines` : ""));
}

// ---- Listings ----

// Each line's `origin` is the line of the first listing that it came from.
function showListing(parent, id, heading, text, statements) {
  const box = add(panel(parent, id, heading), "div", {class: "listing", tabindex: 0, "aria-label": heading});
  const lines = text.replace(/\n$/, "").split("\n").map((line, i) => add(box, "div", {"data-line": i + 1}, line));
  for (const [line, origin, inLoop] of statements) {
    if (origin) lines[line - 1].dataset.origin = origin;
    if (origin) lines[line - 1].classList.add("linked");
    if (inLoop) lines[line - 1].classList.add("loop");
  }
  return box;
}

function reveal(box, line) {
  if (line) box.scrollTop = line.offsetTop - box.clientHeight / 4;
}

function showCode() {
  const node = section("code", "Code", "Click a line, or use the arrow keys in a listing, to see what belongs " +
                       "to it in the others. A bar marks the main loop.");
  const toLoop = add(node, "button", {}, "Go to the main loop"), columns = add(node, "div", {class: "columns"});
  const boxes = [];
  if (report.source !== null) {
    const lineCount = report.source.replace(/\n$/, "").split("\n").length;
    const own = report.ptx.statements.filter(([, origin]) => origin && origin <= lineCount);
    boxes.push(showListing(columns, "tile", "Tile IR", report.source,
                           own.map(([, origin, inLoop]) => [origin, origin, inLoop])));
  }
  boxes.push(showListing(columns, "ptx", "PTX", report.ptx.text, report.ptx.statements.map(
    ([line, origin, inLoop]) => [line, report.source === null ? line : origin, inLoop])));
  if (report.sass.text) boxes.push(showListing(columns, "sass", "SASS", report.sass.text, report.sass.statements));

  let current = null;
  function choose(line) {
    current = line;
    for (const old of node.querySelectorAll(".chosen")) old.classList.remove("chosen");
    for (const box of boxes) {
      const kin = [...box.querySelectorAll(`[data-origin="${line.dataset.origin}"]`)];
      for (const other of kin) other.classList.add("chosen");
      const inLoop = line.classList.contains("loop") && kin.find(other => other.classList.contains("loop"));
      if (box !== line.parentNode) reveal(box, inLoop || kin[0]);
    }
  }
  for (const box of boxes) {
    box.onclick = event => event.target.dataset.origin && choose(event.target);
    box.onkeydown = event => {
      const step = {ArrowDown: "nextSibling", ArrowUp: "previousSibling"}[event.key];
      if (!step) return;
      event.preventDefault();
      let line = box.contains(current) ? current[step] : box.querySelector(".chosen") || box.firstChild;
      while (line && !line.dataset.origin) line = line[step];
      if (!line) return;
      choose(line);
      line.scrollIntoView({block: "nearest", inline: "start"});
    };
  }
  toLoop.onclick = () => boxes.forEach(box => reveal(box, box.querySelector(".loop")));
  toLoop.disabled = !node.querySelector(".loop");
  toLoop.onclick();
}

function showLoops() {
  const columns = add(section("loops", "Main loop", "Instructions as they stand in the code, each counted once."),
                      "div", {class: "columns"});
  for (const [name, loop] of [["PTX", report.ptx_loop], ["SASS", report.sass_loop]]) {
    const node = panel(columns, `${name}-mix`, loop.instructions ? `${name}: ${loop.instructions} instructions` : name);
    if (!loop.instructions) {
      add(node, "p", {}, loop.unknown ? `unknown: ${loop.unknown}` : "There is no loop.");
      continue;
    }
    table(node, ["Count", "Group", "Opcodes"], [...new Set(loop.mix.map(tally => tally.group))].map(group => {
      const tallies = loop.mix.filter(tally => tally.group === group);
      return [tallies.reduce((sum, tally) => sum + tally.count, 0), group.replace(" ", "\u00a0"),
              tallies.map(tally => `${tally.opcode}\u00a0\u00d7${tally.count}`).join(", ")];
    }));
  }
}

// ---- Shared memory ----

function describeTile(tile) {
  return `${tile.name}: ${tile.type}[${tile.rows}, ${tile.columns}]`;
}

function showSharedMemory() {
  const node = section("shared", "Shared memory"), tracks = [], WIDTH = 1100, HEIGHT = 34, MARGIN = 28;
  const pieces = report.regions.flatMap((region, index) => Array.from({length: region.stages}, (_, stage) =>
    ({region, index, stage, start: region.offset + stage * region.stage_stride})));
  // A region that reuses another's memory goes on a track below it.
  for (const piece of pieces) {
    piece.end = piece.start + piece.region.bytes;
    piece.track = tracks.findIndex(track => track.every(other => other.end <= piece.start || other.start >= piece.end));
    if (piece.track < 0) piece.track = tracks.push([]) - 1;
    tracks[piece.track].push(piece);
  }
  const svg = picture(node, WIDTH + 2 * MARGIN, tracks.length * HEIGHT + 22, "A map of shared memory");
  const scale = WIDTH / report.shared_bytes;
  for (const {region, index, stage, start, end, track} of pieces) {
    const name = region.stages > 1 ? `${region.name} ${stage}` : region.name;
    cell(svg, MARGIN + start * scale, track * HEIGHT, Math.max(region.bytes * scale, 4), HEIGHT,
         region.type ? index : null, name, `${name}: bytes ${start} to ${end - 1}`);
  }
  const tick = 2 ** Math.ceil(Math.log2(Math.max(report.shared_bytes / 8, 1)));
  for (let at = 0; at <= report.shared_bytes; at += tick)
    axisLabel(svg, MARGIN + at * scale, tracks.length * HEIGHT + 11, at);
  table(node, ["Offset", "Bytes", "Stages", "What", "Rows"], report.regions.map(region => [
    region.offset, region.bytes, region.stages, region.type ? describeTile(region) : region.name,
    !region.type ? "" : region.swizzle_bytes ? `${region.swizzle_bytes}-byte swizzle` : `${region.pitch_bytes} bytes apart`]));
}

// Where byte `byte` of a row of a tile's first slab lies, from the tile's start.
function sharedOffset(region, row, byte) {
  const plain = row * region.pitch_bytes + byte;
  return region.swizzle_bytes ? plain ^ ((plain >> 3) & (region.swizzle_bytes - 16)) : plain;
}

function showSwizzle(view, region) {
  const rowBytes = Math.min(region.columns * region.element_bytes, region.pitch_bytes, 128);
  const rows = Math.min(region.rows, 8), SCALE = 3.5, HEIGHT = 24, LEFT = 48, TOP = 20;
  const stored = panel(view, "stored", "Where each 16 bytes of a row lie"), lines = new Map();
  add(stored, "p", {}, "Each line of the picture is one pass over the 32 banks. A label is row:first column.");
  const svg = picture(stored, LEFT + 128 * SCALE, TOP + HEIGHT, "The first rows of the tile in the banks");
  for (let bank = 0; bank < 32; bank += 4) axisLabel(svg, LEFT + (bank + 2) * 4 * SCALE, 10, `${bank}-${bank + 3}`);
  const takers = new Map();
  for (let row = 0; row < rows; row++)
    for (let byte = 0; byte < rowBytes; byte += 16) {
      const column = byte / region.element_bytes;
      let at = sharedOffset(region, row, byte);
      if (byte === 0) takers.set(at % 128 >> 2, (takers.get(at % 128 >> 2) || 0) + 1);
      for (let left = Math.min(16, rowBytes - byte), length; left > 0; left -= length, at += length) {
        length = Math.min(left, 128 - at % 128);
        if (!lines.has(at >> 7)) lines.set(at >> 7, TOP + lines.size * HEIGHT);
        cell(svg, LEFT + at % 128 * SCALE, lines.get(at >> 7), length * SCALE, HEIGHT, byte / 16, `${row}:${column}`,
             `row ${row} from column ${column}: byte ${at}`);
      }
    }
  for (const [line, y] of lines) axisLabel(svg, LEFT / 2, y + HEIGHT / 2, `+${line * 128}`);
  svg.setAttribute("height", TOP + lines.size * HEIGHT);
  svg.setAttribute("viewBox", `0 0 ${LEFT + 128 * SCALE} ${TOP + lines.size * HEIGHT}`);
  const worst = Math.max(...takers.values());
  add(stored, "p", {}, worst > 1 ? `${worst} of these rows start in the same bank, so reading down a column conflicts.`
                                 : "These rows all start in different banks.");
}

// ---- Registers ----

// The [row, column] that an index moves to.
function position(digits, index) {
  const at = [0, 0, 0];
  for (const [extent, axis, stride] of digits) {
    at[axis] += index % extent * stride;
    index = Math.floor(index / extent);
  }
  return at;
}

function count(digits) {
  return digits.reduce((product, [extent]) => product * extent, 1);
}

// For each element of the tile's corner, the threads that hold it and its place among their elements.
function holders(layout, rows, columns) {
  const grid = Array.from({length: rows}, () => Array.from({length: columns}, () => ({threads: []})));
  const span = axis => (layout.opaque ? Math.min(16, ...layout.registers.filter(
    ([extent, along]) => along === axis && extent > 1).map(digit => digit[2])) : 1);
  const down = span(ROW), across = span(COLUMN);
  const registers = Array.from({length: count(layout.registers)}, (_, i) => position(layout.registers, i));
  for (let thread = 0; thread < count(layout.threads); thread += layout.opaque ? WARP : 1) {
    const [row, column] = position(layout.threads, thread);
    registers.forEach((offset, element) => {
      for (let i = 0; i < down * across; i++) {
        const holder = grid[row + offset[ROW] + Math.floor(i / across)]?.[column + offset[COLUMN] + i % across];
        holder?.threads.push(thread);
        if (holder) holder.element = element;
      }
    });
  }
  return grid;
}

function showWarps(parent, layout) {
  const rows = Math.min(layout.rows, 256), columns = Math.min(layout.columns, 256), LEFT = 32, TOP = 18;
  const names = holders(layout, rows, columns).map(row => row.map(
    ({threads}) => [...new Set(threads.map(thread => Math.floor(thread / WARP)))].join(",")));
  const node = panel(parent, "warps", "Warps"), hues = [...new Set(names.flat())];
  add(node, "p", {}, `Which of the team's ${count(layout.threads) / WARP} warps hold each part of ` +
      (rows * columns < layout.rows * layout.columns ? "the tile's corner." : "the tile."));
  const across = Math.min(512 / columns, 24), down = Math.min(384 / rows, across);
  const svg = picture(node, LEFT + columns * across + 16, TOP + rows * down + 8, "The tile, coloured by warp");
  // The owner changes only at these rows and columns.
  const rowEdges = [...names.keys()].filter(row => !row || names[row][0] !== names[row - 1][0]);
  const columnEdges = [...names[0].keys()].filter(column => !column || names[0][column] !== names[0][column - 1]);
  rowEdges.forEach((row, i) => columnEdges.forEach((column, j) => {
    const endRow = rowEdges[i + 1] ?? rows, endColumn = columnEdges[j + 1] ?? columns, name = names[row][column];
    cell(svg, LEFT + column * across, TOP + row * down, (endColumn - column) * across, (endRow - row) * down,
         hues.indexOf(name), name, `warp ${name}: rows ${row} to ${endRow - 1}, columns ${column} to ${endColumn - 1}`);
  }));
  for (let row = 0; row <= rows; row += rows > 128 ? 32 : 16) axisLabel(svg, LEFT / 2, TOP + row * down, row);
  for (let column = 0; column <= columns; column += columns > 128 ? 32 : 16)
    axisLabel(svg, LEFT + column * across, 8, column);
}

function showFragment(parent, layout) {
  const node = panel(parent, "fragment", "Fragment");
  if (layout.opaque) {
    add(node, "p", {}, "With wmma, the hardware does not tell which lane holds which element.");
    return;
  }
  const rows = Math.min(layout.rows, 16), columns = Math.min(layout.columns, 16), WIDTH = 44, HEIGHT = 20, LEFT = 24;
  add(node, "p", {}, `The tile's corner as thread:element. A thread holds ${count(layout.registers)} elements.`);
  const svg = picture(node, LEFT + columns * WIDTH, (rows + 1) * HEIGHT, "The tile's corner, coloured by thread");
  holders(layout, rows, columns).forEach((line, row) => line.forEach(({threads, element}, column) => {
    cell(svg, LEFT + column * WIDTH, (row + 1) * HEIGHT, WIDTH, HEIGHT, threads[0], `${threads[0]}:${element}`,
         `row ${row}, column ${column}: element ${element} of thread ${threads.join(", ")}`);
    if (row === 0) axisLabel(svg, LEFT + (column + 0.5) * WIDTH, HEIGHT / 2, column);
    if (column === 0) axisLabel(svg, LEFT / 2, (row + 1.5) * HEIGHT, row);
  }));
}

showSummary();
showCode();
showLoops();
if (report.layouts.length)
  chooser(section("layouts", "Tiles in registers"), "Tile in registers", report.layouts,
          layout => `${describeTile(layout)}, line ${layout.line}`,
          (view, layout) => (showWarps(view, layout), showFragment(view, layout)));
if (report.regions.length) showSharedMemory();
const sharedTiles = report.regions.filter(region => region.type);
if (sharedTiles.length)
  chooser(section("swizzle", "Swizzle"), "Tile in shared memory", sharedTiles, describeTile, showSwizzle);
