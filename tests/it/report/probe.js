// Replaces a report's page by what the browser made of it, as JSON between two marks.
addEventListener("load", async () => {
  const seen = { charts: [], faults: [], gaps: 0, tight: 0, cells: 0 };
  const expect = (holds, fault) => holds || seen.faults.push(fault);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const rgb = name => parseInt(getComputedStyle(document.body).getPropertyValue(`--${name}`).slice(1), 16);

  function coloursIn({ data, width }, from = 0, to = width) {
    const colours = new Set();
    for (let at = 0; at < data.length; at += 4) {
      const x = at / 4 % width;
      if (x >= from && x < to && data[at + 3] > 127) colours.add(data[at] << 16 | data[at + 1] << 8 | data[at + 2]);
    }
    return [...colours];
  }
  // A smoothed edge is a little off its colour.
  const has = (colours, name) => colours.some(colour =>
    [0, 8, 16].every(shift => Math.abs((colour >> shift & 255) - (rgb(name) >> shift & 255)) <= 2));

  function checkGaps(image, over, { traces }) {
    const end = Math.max(...traces.flatMap(trace => trace.points.map(point => point.x))) * 1.03;
    const pixel = x => Math.round((over.offsetLeft + over.offsetWidth * x / end) * devicePixelRatio);
    for (const { name, colour, points } of traces) {
      points.forEach((point, at) => {
        if (!at || !point.after_gap) return;
        const [from, to] = [pixel(points[at - 1].x) + 6, pixel(point.x) - 6];
        if (to <= from) return;
        seen.gaps++;
        expect(!has(coloursIn(image, from, to), colour), `a line runs through a pause of ${name}`);
      });
    }
  }

  const colourOf = new Map();
  for (const holder of all(".chart")) {
    const chart = JSON.parse(holder.firstElementChild.textContent);
    const [canvas, over] = ["canvas", ".u-over"].map(selector => holder.querySelector(selector));
    const { left, top } = over.getBoundingClientRect();
    for (const kind of ["mouseenter", "mousemove"]) {
      over.dispatchEvent(new MouseEvent(kind, { clientX: left + 40, clientY: top + 20, movementX: 1 }));
    }
    await new Promise(done => setTimeout(done));
    const image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const colours = coloursIn(image);
    seen.charts.push({
      drawn: chart.traces.some(trace => has(colours, trace.colour)),
      hover: holder.querySelector(".tip:not([hidden])")?.textContent ?? "",
      rows: all("tbody tr", holder.parentElement).length,
    });
    checkGaps(image, over, chart);
    all(".legend svg", holder.parentElement).forEach((key, at) => {
      const { name, colour, dashes } = chart.traces[at];
      const drawn = key.querySelector("path")?.getAttribute("stroke-dasharray");
      expect(key.style.color === `var(--${colour})` && drawn === dashes?.join(" "), `the key of ${name} differs`);
      expect((colourOf.get(name) ?? colour) === colour, `${name} has two colours`);
      colourOf.set(name, colour);
    });
  }

  document.body.style.width = "340px";
  dispatchEvent(new Event("resize"));
  for (const holder of all(".scroll").filter(it => it.checkVisibility() && it.scrollWidth > it.clientWidth)) {
    seen.tight++;
    holder.scrollLeft = holder.scrollWidth;
    expect(holder.getAttribute("tabindex") === "0", "no keyboard can scroll a table");
    for (const head of all("tbody th", holder)) {
      const isInView = head.getBoundingClientRect().left >= holder.getBoundingClientRect().left - 1;
      const isWhole = all(".essential", head.parentElement).every(cell => head.innerText.includes(cell.textContent));
      expect(isInView && isWhole, `the row ${head.textContent} loses its name or verdict`);
    }
  }
  for (const summary of all(".grid summary")) {
    seen.cells++;
    summary.focus();
    summary.click();
    const isOpen = summary.parentElement.offsetHeight > summary.offsetHeight;
    expect(document.activeElement === summary && isOpen, `the cell ${summary.textContent} does not open`);
  }

  seen.requests = performance.getEntriesByType("resource").length;
  console.log("probed");
  document.body.textContent = "PROBE" + JSON.stringify(seen) + "PROBE";
});
