// The tables of `evaluate`, or of the check of `optimize`. Every figure is simulated.

const LEVELS = [..."ABCDEF"];
const createCard = (name, heading) => `<article id="evaluation-${name}-card"><h2>${heading}</h2><div id="evaluation-${name}" class="compact"></div></article>`;

registerView({
  name: "evaluation", title: "Evaluation", order: 18, render: renderEvaluation,
  applies: (run) => !!run.summary?.evaluation, isDefault: (run) => run.mode === "evaluate" || !!run.summary.what_if,
  html: `
    <div class="results">
      <article id="evaluation-heading"></article>
      <div id="evaluation-figures" class="figures"></div>
      ${createCard("cases", "What-if cases")}
      <article>
        <div class="result-heading">
          <h2>Signals, highest delay first</h2>
          <input id="evaluation-search" type="search" placeholder="Street or signal id" aria-label="Search evaluated signals">
        </div>
        <div id="evaluation-levels"></div>
        <div id="evaluation-signals" class="compact"></div>
        <p class="note">Each signal's page has its approaches, movements and crossings. v/c and the queue are those of its worst lane group.</p>
      </article>
      ${createCard("corridors", "Corridors: level of service is that of the mean delay at one signal")}
      ${createCard("modes", "Modes")}
    </div>`,
});

const formatChange = (before, after) => (before ? `${after > before ? "+" : after < before ? "−" : ""}${formatPercent(Math.abs(after / before - 1))}` : "–");
const formatInterval = (row) => (row.delay_s_ci95 == null ? "" : ` ± ${row.delay_s_ci95.toFixed(1)}`);

function renderEvaluation({ run, params }) {
  const { summary } = run, { evaluation } = summary, { before, after } = evaluation;
  const signals = pairResultRows(evaluation, "signals", ["signal"]).sort((one, other) => other.delay_s - one.delay_s);
  renderHeading(summary);
  const countPoor = (tables) => tables?.signals.filter((row) => "EF".includes(row.level_of_service)).length;
  const countSpilling = (tables) => tables?.movements.filter((row) => row.queue_to_storage > 1).length;
  updateChildren("evaluation-figures",
    createResultFigure("Simulated delay (s/veh)", createValueChange(before?.delay_s, after.delay_s, formatNumber),
      after.delay_s_ci95 == null ? "one run, so no interval" : `${formatInterval(after)} s, 95% interval`),
    before && createResultFigure("Simulated change in delay", formatChange(before.delay_s, after.delay_s), "against the installed plan"),
    createResultFigure("Signals at LOS E or F", createValueChange(countPoor(before), countPoor(after)), `of ${signals.length}`),
    createResultFigure("Movements that spill back", createValueChange(countSpilling(before), countSpilling(after)), `of ${after.movements.length}`));
  updateChildren("evaluation-levels", signals.length > 0 && before && createLevelBar("Before", before.signals),
    signals.length > 0 && createLevelBar(before ? "After" : "LOS", after.signals));
  bindSearchInput("evaluation-search", params);
  renderLimitedTable("evaluation-signals", signals.filter((row) => matchesSignalSearch(row.signal, params.search)),
    { Signal: (row) => createSignalLink(row.signal), ...createMeasureColumns(signals) }, "No signal with traffic matches.");

  const createColumn = (field) => (row) => createValueChange(row.before?.[field], row[field], formatNumber);
  const corridors = pairResultRows(evaluation, "corridors", ["corridor"]), modes = pairResultRows(evaluation, "modes", ["mode"]);
  renderCard("corridors", corridors, { Corridor: (row) => row.corridor, ...createMeasureColumns(corridors), "Travel time (s)": createColumn("travel_time_s") });
  renderCard("modes", modes, { Mode: (row) => `${row.mode}${row.basis === "crossings" ? " (wait at a crossing)" : ""}`, ...createMeasureColumns(modes),
    "Travel time (s)": createColumn("travel_time_s"), "CO₂ (kg/h)": createColumn("co2_kg_h") });
  renderCard("cases", summary.what_if ?? [], {
    Case: (row) => row.case, "Simulated delay (s/veh)": (row) => `${formatNumber(row.delay_s)}${formatInterval(row)}`,
    "Against today": (row) => (row === summary.what_if[0] ? null : formatChange(summary.what_if[0].delay_s, row.delay_s)),
    "Simulated travel time (s)": (row) => formatNumber(row.travel_time_s), Vehicles: (row) => formatNumber(row.vehicles),
    Teleports: (row) => formatNumber(row.teleports),
  });
}

const describeChange = ({ closed_lanes: lanes, demand_scale: scale, rerouted_trips: reroutedCount }) => [
  lanes.length && `${formatCount(lanes.length, "lane")} closed (${lanes.join(", ")}), and ${formatCount(reroutedCount, "trip")} rerouted`,
  scale !== 1 && `demand × ${scale}`,
].filter(Boolean).join("; ");

function renderHeading(summary) {
  const { evaluation: { before, after }, change } = summary;
  const warnings = [
    Math.max(after.teleports, before?.teleports ?? 0) > 0 && "SUMO teleported stuck vehicles, so delays are understated.",
    before && summary.kept_installed && "The installed plan is kept, so the figures before and after are the same.",
    change?.trips_without_route > 0 && `${formatCount(change.trips_without_route, "trip")} with no route cannot be simulated, which can lower the delay.`,
    ...(summary.plan_warnings ?? []),
    ...Object.entries(summary.unlisted_signals ?? {}).map(([signal, reason]) => `${getSignalName(signal)} is not listed: ${reason}.`),
  ];
  updateChildren("evaluation-heading",
    createElement("h2", {}, before ? "Installed plan → optimised plan " : `Evaluation: ${summary.evaluated_plan ?? "one plan"} `, createSourceBadge("simulated")),
    change && createElement("p", { key: "change" }, `What if: ${describeChange(change)}. Except for the case "today", every figure is with this change.`),
    createResultNote(`${formatCount(after.seed_count, "SUMO run")} of ${formatNumber(after.duration_s / 60)} minutes and ` +
      `${formatNumber(Math.round(after.vehicles))} vehicles. Nothing here was measured in the field. ± is the 95% confidence interval over seeds.`),
    warnings.filter(Boolean).map((text) => createElement("p", { className: "result-warning" }, text)));
}

function renderCard(name, rows, columns) {
  $(`evaluation-${name}-card`).hidden = !rows.length;
  renderTable(`evaluation-${name}`, rows, columns, "");
}

function createLevelBar(label, signals) {
  const groups = Map.groupBy(signals, (row) => row.level_of_service);
  return createElement("div", { className: "level-bar" }, createElement("span", {}, label), LEVELS.filter((level) => groups.has(level)).map((level) =>
    createElement("b", { className: `level-${level}`, style: `flex-grow:${groups.get(level).length}` }, `${level}: ${groups.get(level).length}`)));
}
