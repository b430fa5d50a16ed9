// Unpacks the content and builds the page from its blocks.

const widgets = {};
let data;

function table(header, rows, textColumns = header.length) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell, i) => el(tag, i < textColumns ? {} : { class: "number" }, cell)));
  const body = el("tbody", {}, rows.map((cells) => row("td", cells)));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, row("th", header)), body));
}

function choice(block) {
  const holder = el("div");
  const buttons = Object.entries(block.options).map(([name, option]) => {
    let built;
    const click = (event) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === event.currentTarget);
      holder.replaceChildren((built ??= build(option)));
    };
    return el("button", { click }, name);
  });
  buttons[0]?.click();
  return el("div", { class: "choice" }, el("div", { class: "options", role: "group", "aria-label": block.label }, buttons), holder);
}

const tile = (one) => el("div", { class: "tile", title: visible(one.remark) }, remark(one.label), el("b", {}, one.value), remark(one.remark));

const BLOCKS = {
  Text: (block) => el("p", { class: "remark" }, block.text),
  Tiles: (block) => el("div", { class: "tiles" }, block.tiles.map(tile)),
  Chart: chart,
  Table: (block) => table(block.header, block.rows, block.text_columns),
  Grid: (block) => el("div", { class: "grid" }, block.blocks.map(build)),
  Choice: choice,
  Widget: (block) => widgets[block.name](data),
};

const build = (block) => BLOCKS[block.type](block);

function section(one) {
  const heading = one.title && el("div", { class: "heading" }, el("h2", {}, one.title), remark(one.remark));
  return el("section", { class: one.title ? "card" : "" }, heading, one.blocks.map(build));
}

async function unpack(base64) {
  const packed = atob(base64);
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function start() {
  const main = document.querySelector("main");
  main.replaceChildren(el("p", { class: "remark" }, "Loading…"));
  try {
    const content = await unpack(document.getElementById("content").textContent);
    data = content.data;
    const unzoom = el("button", { class: "unzoom", hidden: "", click: () => zoom.set(null) }, "Reset zoom");
    zoom.watch(() => (unzoom.hidden = !zoom.range));
    const header = el("header", {}, el("h1", {}, content.title), remark(content.subtitle));
    main.replaceChildren(header, ...content.sections.map(section), unzoom, tip);
  } catch (error) {
    main.replaceChildren(el("p", {}, `This page is damaged, or needs a browser from 2023 or later: ${error}`));
    throw error;
  } finally {
    main.removeAttribute("aria-busy");
  }
}
