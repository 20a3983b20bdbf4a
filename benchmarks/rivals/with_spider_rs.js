// spider-rs follows each seed's own links and saves the HTML.
const fs = require("fs");
const { Website } = require("@spider-rs/spider-rs");

const pages = fs.openSync("pages.html", "w");
const save = (error, page) => page && fs.writeSync(pages, page.content);
const seeds = fs.readFileSync("seeds.txt", "utf8").trim().split("\n");

Promise.all(seeds.map((seed) => new Website(seed).build().crawl(save))).then(() => process.exit());
