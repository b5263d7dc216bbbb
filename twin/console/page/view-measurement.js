// The result of `measure`: controllers' event logs, before and after a change.

const PERIODS = ["before", "after"], FINDING_CLASSES = { better: "good", worse: "danger" };
const CYCLE_LINES = [["green_start_s", "Start of green", GREEN, "solid"], ["yellow_start_s", "Start of yellow", ORANGE, "dash"], ["cycle_length_s", "End of cycle", RED, "dot"]];

registerView({
  name: "measurement", title: "Measurement", order: 5, render: renderMeasurement, applies: (run) => !!run.summary?.measurement, isDefault: () => true,
  mount: () => ($("measurement-diagram").onchange = () => navigate({ diagram: $("measurement-diagram").value })),
  html: `
    <div class="results">
      <article id="measurement-verdict"></article>
      <div id="measurement-figures" class="figures"></div>
      <article id="measurement-diagrams">
        <div class="result-heading"><h2>Purdue coordination diagram</h2><select id="measurement-diagram" aria-label="Signal and phase"></select></div>
        <div class="columns even">${PERIODS.map((period) =>
          `<div><h3 id="measurement-${period}-heading"></h3><div id="measurement-${period}" class="chart"></div></div>`).join("")}</div>
        <p id="measurement-legend" class="note"></p>
      </article>
      <article>
        <div class="result-heading">
          <h2>By signal</h2><input id="measurement-search" type="search" placeholder="Signal or finding" aria-label="Search comparisons">
        </div>
        <div id="measurement-signals" class="compact"></div>
      </article>
      <article><h2>By phase</h2><div id="measurement-phases" class="compact"></div></article>
      <article id="measurement-exclusions-card"><h2>Left out</h2><div id="measurement-exclusions"></div></article>
    </div>`,
});

const capitalize = (text) => text[0].toUpperCase() + text.slice(1);
const createFindingBadge = (finding) => createElement("span", { className: `pill ${FINDING_CLASSES[finding] ?? ""}` }, finding);

async function renderMeasurement({ run, params }) {
  const { measurement } = run.summary, text = await fetchJson(`runs/${run.id}/measurement`);
  updateChildren("measurement-verdict",
    createElement("h2", {}, "Before and after ", createSourceBadge(measurement.source), " ", createFindingBadge(measurement.verdict)),
    createElement("p", { className: "result-verdict" }, text.verdict), createResultNote(text.design.join(" ")),
    measurement.warnings.map((warning) => createElement("p", { className: "result-warning" }, warning)));
  updateChildren("measurement-figures", text.overall.map((row) => createResultFigure(`${capitalize(row.measure)} (${measurement.source})`,
    createValueChange(row.before, row.after),
    createElement("span", {}, `${row.change}${row.interval === "-" ? "" : ` (${row.interval})`} `, createFindingBadge(row.finding)))));
  bindSearchInput("measurement-search", params);
  for (const name of ["signals", "phases"]) {
    const rows = text[name].filter((row) => !params.search || matchesSearch(`${row.signal} ${row.measure} ${row.finding}`, params.search));
    const columns = Object.keys(text[name][0] ?? {}).map((key) => [capitalize(key), (row) => (key === "finding" ? createFindingBadge(row[key]) : row[key])]);
    rows.sort((one, other) => (other.finding === "worse") - (one.finding === "worse"));
    renderLimitedTable(`measurement-${name}`, rows, Object.fromEntries(columns), "No comparison matches.");
  }
  $("measurement-exclusions-card").hidden = !text.exclusions.length;
  renderLimitedTable("measurement-exclusions", text.exclusions, { Data: (exclusion) => exclusion }, "");
  $("measurement-legend").textContent = text.legend;
  renderDiagrams(measurement, params);
}

function renderDiagrams({ diagrams, source }, params) {
  const pairs = Map.groupBy(diagrams, (diagram) => `${diagram.signal}:${diagram.phase}`);
  $("measurement-diagrams").hidden = !pairs.size;
  if (!pairs.size) return;
  const key = pairs.has(params.diagram) ? params.diagram : pairs.keys().next().value, pair = pairs.get(key);
  setOptions($("measurement-diagram"), [...pairs].map(([value, [first]]) => [value, `Signal ${first.signal}, phase ${first.phase}`]), key);
  const maxCycleS = Math.max(1, ...pair.flatMap((diagram) => diagram.cycle_length_s));
  for (const diagram of pair) {
    const toTimes = (seconds) => seconds.map((second) => new Date(Date.parse(diagram.date) + 1000 * second).toISOString().slice(0, -1));
    $(`measurement-${diagram.period}-heading`).textContent = `${capitalize(diagram.period)}, ${diagram.date}: ` +
      `${formatNumber(diagram.arrival_time_s.length)} of ${formatNumber(diagram.arrival_count)} ${source} arrivals`;
    drawChart(`measurement-${diagram.period}`, [
      { name: "Arrival", mode: "markers", x: toTimes(diagram.arrival_time_s), y: diagram.arrival_cycle_s, marker: { color: "#1c2733", size: 3 } },
      ...CYCLE_LINES.map(([field, name, color, dash]) =>
        ({ name, mode: "lines", x: toTimes(diagram.cycle_time_s), y: diagram[field], line: { color, dash, width: 2, shape: "hv" } })),
    ], { revision: key, xaxis: createAxis("", { type: "date", tickformat: "%H:%M" }), yaxis: createAxis("Time in cycle (s)", { range: [0, 1.05 * maxCycleS] }) });
  }
}
