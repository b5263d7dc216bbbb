// One signal: its movements, timing, level of service, greens, transitions and plans.

const SERIES_COLORS = [BLUE, ORANGE, GREEN, PURPLE, SKY, RED, GREY, "#1c2733"];
const SERIES_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x", "triangle-down", "star"];

registerView({
  name: "signal", title: "Signals", order: 30, render: renderSignal, applies: (run) => Object.keys(run.names).length > 0,
  html: `
    <div class="signal-layout results">
      <article class="signal-index">
        <input id="signal-search" type="search" placeholder="Street or signal id" aria-label="Search signals">
        <div id="signal-list"></div>
      </article>
      <div id="signal-missing"></div>
      <div id="signal-page">
        <article id="signal-heading"></article>
        <div class="signal-diagrams">
          <article><h2>Movements</h2><div id="signal-movements"></div></article>
          <article id="signal-rings"></article>
        </div>
        <div id="signal-timings"></div>
        <article><h2 id="signal-service-heading"></h2><div id="signal-service" class="compact"></div><div id="signal-service-notes"></div></article>
        <article id="signal-greens-card">
          <h2>Greens that ran</h2><div id="signal-greens" class="compact"></div><div id="signal-greens-note"></div>
          <div id="signal-greens-chart" class="chart"></div>
        </article>
        <article id="signal-transitions-card"><h2>Transitions</h2><div id="signal-transitions" class="compact scroll"></div></article>
        <article><h2 id="signal-plans-heading"></h2><div id="signal-plans" class="compact scroll"></div></article>
      </div>
    </div>`,
});

// A report has each signal's responses in one gzip archive. A response that it omits is undefined.
let lastArchive = null;

async function fetchSignalJson(path, query, isOffline) {
  if (!isOffline) return fetchJson(path, query);
  if (lastArchive?.signal !== query.signal) {
    const text = atob(await fetchJson("signal-archive", { signal: query.signal }));
    const stream = new Blob([Uint8Array.from(text, (character) => character.charCodeAt(0))]).stream();
    lastArchive = { signal: query.signal, responses: await new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json() };
  }
  return lastArchive.responses[path];
}

async function renderSignal(context) {
  const { run, params, time, timeMs, isOffline } = context, isPast = isUpTo(context);
  const signals = Object.keys(run.names).sort((one, other) => resultCollator.compare(getSignalName(one), getSignalName(other)));
  const signal = params.signal ?? signals[0], isKnown = Object.hasOwn(run.names, signal);
  renderIndex(signals, signal, params);
  $("signal-page").hidden = !isKnown;
  $("signal-missing").hidden = isKnown;
  if (!isKnown) return showPlaceholder("signal-missing", `Run ${run.id} has no signal "${signal}". Choose one from the list.`);

  const page = await fetchSignalJson(`runs/${run.id}/signal`, { signal, ...getPeriodQuery(run) }, isOffline);
  const transitions = page.transitions.filter(isPast), running = transitions.at(-1);
  const planId = params.plan ?? (hasStream(run) ? running?.plan_id : (page.plans.at(-1) ?? run.plans.at(-1))?.id);
  const planned = planId && await fetchSignalJson(`plans/${planId}/signal`, { signal }, isOffline);
  const sheet = planId ? planned : page.installed, service = selectService(run, planned, signal);

  renderHeading(page, run, { time, timeMs, transitions, planId, planned, isChosen: !!params.plan });
  renderMovements(page.layout, service);
  renderTimings(page.layout, sheet);
  renderService(service);
  $("signal-greens-card").hidden = $("signal-transitions-card").hidden = !hasStream(run);
  if (hasStream(run)) {
    const isRunningSheet = String(planId ?? "") === String(running?.plan_id ?? "");
    renderGreens(page, (sheet ?? page.installed).patterns[0], isRunningSheet && !!sheet, context);
    renderTable("signal-transitions", transitions.toReversed(), {
      Time: (row) => createLink(formatTime(row.time), { view: "transitions", time: row.time }), To: createTransitionTarget,
      Cause: (row) => row.cause, Where: describeTransitionPlace, ...TRANSITION_TIMING_COLUMNS,
    }, "No transition up to this time.");
  }
  renderPlanHistory(page, page.plans.filter(isPast), planId, run);
}

function renderIndex(signals, selected, params) {
  bindSearchInput("signal-search", params);
  const links = signals.filter((signal) => matchesSignalSearch(signal, params.search)).map((signal) => {
    const link = createLink(getSignalName(signal), { signal });
    link.dataset.key = signal;
    return Object.assign(link, { ariaCurrent: signal === selected ? "true" : null });
  });
  if (links.length) updateChildren("signal-list", links);
  else showPlaceholder("signal-list", "No signal matches.");
}

// `is_confirmed` is null unless the plan was sent to this signal's controller.
const createStatusBadges = ({ status, is_confirmed: isConfirmed }) => createElement("span", { className: "badges" },
  createBadge(isConfirmed === false && status === "applied" ? "sent" : status),
  isConfirmed != null && createElement("span", { className: `pill ${isConfirmed ? "good" : "danger"}` }, isConfirmed ? "confirmed" : "not confirmed"));

function describeRunning(page, { time, timeMs, transitions }) {
  const last = transitions.at(-1), since = transitions.findLast((row) => row.cause !== "midnight")?.time;
  if (!last) return [`At ${formatTime(time)}: ${page.has_more_transitions ? "before the transitions that this page lists." : "the installed plan."}`];
  return [`At ${formatTime(time)}: `, createTransitionTarget(last), since && ` since ${formatTime(since)}`,
    last.place === "street" ? ", on the street. " : ", in the twin (simulated). ", timeMs < Date.parse(last.in_step_at) &&
    createElement("span", { className: "pill warning" }, `in transition until ${last.in_step_at.slice(11, 19)}`)];
}

function renderHeading(page, run, state) {
  const { planId, planned, isChosen } = state, name = getSignalName(page.signal);
  const pattern = (planId ? planned : page.installed)?.patterns[0];
  const badges = [name !== page.signal && `id ${page.signal}`, pattern && (pattern.policy === "fixed" ? "fixed-time" : pattern.policy),
    pattern?.unit === "Phase" && "NEMA ring-barrier"].filter(Boolean);
  const evaluatedPlan = run.mode === "evaluate" ? run.source : "installed";
  const shown = !planId ? ["The installed timing is shown.", evaluatedPlan !== "installed" &&
    ` The level of service is that of the evaluated plan, ${evaluatedPlan}, whose timing is not logged.`]
    : ["The timing of ", createLink(`plan ${planId}`, { view: "plans", plan: planId }), " is shown. ", planned && createStatusBadges(planned.plan),
      planned && !planned.is_changed && " It does not change this signal."];
  updateChildren("signal-heading",
    createElement("h2", {}, name === page.signal ? `Signal ${name}` : name),
    createElement("p", { className: "signal-badges" }, badges.map((text) => createElement("span", { className: "pill" }, text))),
    !!page.locked && createElement("p", { key: "locked" }, `Locked: ${page.locked}.`),
    state.time && createElement("p", {}, describeRunning(page, state)),
    createResultNote(...shown, " ", isChosen && hasStream(run) && createLink("Show the running timing", { plan: null })));
}

// The run's evaluation or else the plan's check, reduced to `signal`.
function selectService(run, planned, signal) {
  const evaluation = run.summary?.evaluation, tables = evaluation ?? planned?.check;
  if (!tables) return null;
  const listRows = (name, keys) => pairResultRows(tables, name, keys, (row) => row.signal === signal);
  return {
    source: evaluation ? `Control delay in the evaluation's ${formatCount(evaluation.after.seed_count, "SUMO run")}${run.summary.change ? " of the what-if change" : ""}`
      : `Mean delay in the paired SUMO runs that checked plan ${planned.plan.id}, on each approach with enough traffic`,
    isCompared: !!tables.before, totals: listRows("signals", ["signal"]), approaches: listRows("approaches", ["edge"]),
    movements: listRows("movements", ["edge", "to_edge"]), crossings: listRows("crossings", ["crossing"]),
  };
}

function renderMovements(layout, service) {
  if (!layout.movements.length) return showPlaceholder("signal-movements", "This run's log has no roads for this signal, so its movements are named by their link indices.");
  const getLevel = (movement) => (service?.movements.length ? service.movements.find((row) => row.movement === movement.name)
    : service?.approaches.find((row) => row.approach === movement.approach))?.level_of_service;
  const streets = Map.groupBy(layout.movements.filter((each) => each.street), (each) => each.street);
  updateChildren("signal-movements", junctionDrawing.drawMovements(layout, getLevel),
    createDefinitionList([...streets].map(([street, movements]) => [[...new Set(movements.map((each) => each.approach))].join(", "), street])),
    service && createResultNote("Simulated level of service: ", [..."ABCDEF"].map(createLevelBadge)));
}

// The server escapes the text in `svg`, and the XML parser runs no script.
const parseSvg = (svg) => document.importNode(new DOMParser().parseFromString(svg, "image/svg+xml").documentElement, true);

function createRingDiagram({ caption, cycle_s, offset_s, svg }) {
  const timing = offset_s == null ? "Runs free; nominal splits" : `Cycle ${cycle_s} s, offset ${offset_s} s`;
  return createElement("figure", { className: "signal-ring" },
    createElement("figcaption", {}, caption ? createElement("strong", {}, `${caption} `) : null, timing), parseSvg(svg));
}

function renderTimings(layout, sheet) {
  const patterns = sheet?.patterns ?? [], [first] = patterns;
  updateChildren("signal-timings", patterns.map((pattern) => createTimingCard(pattern, sheet)), sheet?.installed_schedule.length > 0 &&
    createElement("article", { key: "schedule" }, createElement("h2", {}, "Installed schedule"),
      createTable(sheet.installed_schedule, { Days: (row) => row.days, Start: (row) => row.start, Pattern: (row) => row.pattern })));
  if (!first) return showPlaceholder("signal-rings", sheet ? "This signal's program cannot be shown as stages."
    : "This report omits that plan's timing, to limit its size. The console has it.");
  const createPhaseFigure = (phase) => createElement("figure", {}, junctionDrawing.drawPhase(layout, phase),
    createElement("figcaption", {}, `${first.unit} ${phase.label}`));
  updateChildren("signal-rings",
    createElement("h2", {}, first.unit === "Phase" ? "Ring diagram" : "Stage diagram", first.title && `: ${first.title}`),
    layout.movements.length > 0 && createElement("div", { className: "signal-phases" }, first.phases.map(createPhaseFigure)),
    first.diagrams.map(createRingDiagram),
    createResultNote(layout.movements.length > 0 && "Solid arrows are protected, and dashed ones permissive. ", "Bars give each split in seconds.",
      first.policy === "adaptive" ? " This is the base plan of adaptive control." : first.policy === "actuated" && " Detectors end each green within its limits."));
}

function createTable(rows, columns) {
  const container = createElement("div", { className: "compact" });
  renderTable(container, rows, columns, "");
  return container;
}

function createTimingCard(pattern, sheet) {
  const createCell = (row, index) => createValueChange(row.before?.[index], row.after[index]);
  const describeMovements = (phase) => [phase.protected.join(", "), phase.permissive.length && `permissive: ${phase.permissive.join(", ")}`,
    phase.crossings.length && `walk: ${phase.crossings.join(", ")}`, phase.note].filter(Boolean).join("; ");
  const notes = [
    "Times are in seconds. A split is a green with its yellow and red.", `${sheet.pedestrians}.`, pattern.steering && `This is ${pattern.steering}.`,
    pattern.program_offset_s != null && `In SUMO and in transitions, the offset is ${pattern.program_offset_s} s, at the first interval.`,
    pattern.has_staggered_changes && "Movements change at different times within a stage: take each one's yellow from the timing sheet.",
  ];
  return createElement("article", { key: pattern.title, className: "signal-timing" },
    createElement("h2", {}, pattern.title || (sheet.is_changed ? "Timing: before → after" : "Timing")),
    createElement("dl", {}, pattern.signal_rows.map((row) => createElement("div", {},
      createElement("dt", {}, row.label), createElement("dd", {}, createCell(row, 0))))),
    createTable(pattern.phases.map((phase, index) => ({ ...phase, index })), {
      [pattern.unit]: (phase) => createElement("strong", {}, phase.label), Movements: describeMovements,
      ...Object.fromEntries(pattern.phase_rows.map((row) => [row.label, (phase) => createCell(row, phase.index)])),
    }),
    createResultNote(notes.filter(Boolean).join(" ")));
}

function renderService(service) {
  const rows = !service ? [] : [
    ...service.totals.map((row) => ({ ...row, label: createElement("strong", {}, "All vehicles") })),
    ...service.approaches.flatMap((approach) => [
      { ...approach, label: createElement(service.movements.length ? "strong" : "span", {}, `${approach.approach} ${approach.street}`) },
      ...service.movements.filter((row) => row.edge === approach.edge).map((row) => ({ ...row, label: `\u2003${row.movement}` }))]),
    ...service.crossings.map((row) => ({ ...row, label: `Walk, ${row.crossing} (mean wait)` })),
  ];
  const columns = createMeasureColumns(rows), getLevel = columns.LOS;
  if (getLevel) columns.LOS = (row) => row.level_of_service && getLevel(row);
  updateChildren("signal-service-heading", `Level of service${service?.isCompared ? ": before → after " : " "}`, service && createSourceBadge("simulated"));
  renderTable("signal-service", rows, { Approach: (row) => row.label, ...columns },
    service ? "No simulated traffic reached this signal." : "No SUMO check or evaluation describes this timing.");
  updateChildren("signal-service-notes", service && createResultNote(`${service.source}, graded by the Highway Capacity Manual's thresholds.`));
}

function renderGreens({ greens, signal }, pattern, isRunningPattern, { time, timeMs, isLatest }) {
  const series = greens?.series ?? [], unit = pattern?.unit ?? "Stage", getMean = ([, count, totalS]) => (count ? totalS / count : null);
  $("signal-greens-chart").hidden = !series.length;
  if (!series.length) {
    updateChildren("signal-greens-note");
    return showPlaceholder("signal-greens", "No greens are logged in this period. They are logged only under actuated or adaptive control.");
  }
  const lastEndS = Math.max(...series.map((each) => each.bins.at(-1)[0])), selectedEndS = Math.ceil(timeMs / 1000 / greens.bin_s) * greens.bin_s;
  const endS = isLatest && selectedEndS - lastEndS === greens.bin_s ? lastEndS : selectedEndS, formatClock = (seconds) => toLocalIso(seconds * 1000).slice(11, 16);
  const rows = series.map((each) => ({ ...each, id: `${each.place} ${each.stage}`, bin: each.bins.find((bin) => bin[0] === endS),
    phase: (isRunningPattern && pattern?.phases.find((phase) => phase.label === String(each.stage))) || {} }));
  renderTable("signal-greens", rows.filter((row) => row.bin), {
    [unit]: (row) => createElement("strong", {}, row.stage), Where: describeTransitionPlace, "Greens started": (row) => row.bin[1],
    "Mean green (s)": (row) => formatNumber(getMean(row.bin)), "Total green (s)": (row) => row.bin[2],
    "Planned (s)": (row) => row.phase.green_s, "Minimum (s)": (row) => row.phase.min_green_s, "Maximum (s)": (row) => row.phase.max_green_s,
  }, "No greens are logged at this time.");
  updateChildren("signal-greens-note", createResultNote(`The table is for ${formatClock(endS - greens.bin_s)} to ${formatClock(endS)}. ` +
    `The chart has the mean of each ${greens.bin_s / 60} minutes.`));
  const hasBothPlaces = new Set(series.map((each) => each.place)).size > 1, cursor = time.slice(0, 19);
  drawChart("signal-greens-chart", series.map(({ place, stage, bins }) => {
    const points = bins.flatMap((bin, index) => (index && bin[0] - bins[index - 1][0] > greens.bin_s ? [[bin[0] - greens.bin_s, 0, 0], bin] : [bin]));
    return {
      name: `${unit} ${stage}${hasBothPlaces ? `, ${place}` : ""}`, mode: "lines+markers", y: points.map(getMean),
      x: points.map((bin) => toLocalIso((bin[0] - greens.bin_s / 2) * 1000).slice(0, 19)), hovertemplate: "%{y:.1f} s",
      line: { color: SERIES_COLORS[(stage - 1) % 8], width: 1.5, dash: hasBothPlaces && place === "twin" ? "dot" : "solid" },
      marker: { symbol: SERIES_SYMBOLS[(stage - 1) % 8], size: 5 },
    };
  }), {
    revision: signal, hovermode: "x unified", xaxis: createAxis("", { type: "date" }), yaxis: createAxis("Mean green (s)", { rangemode: "tozero" }),
    shapes: [{ type: "line", x0: cursor, x1: cursor, yref: "paper", y0: 0, y1: 1, line: { color: "#1c2733", width: 1, dash: "dash" } }],
  });
}

function renderPlanHistory(page, plans, planId, run) {
  const createColumn = (getValue) => (plan) => createValueChange(plan.before ? getValue(plan.before) : undefined, plan.timing && getValue(plan.timing));
  const describePeriods = (plan) => run.summary.periods.filter((period) => period.plan_id === plan.id)
    .map((period) => `${period.days} ${period.start} to ${period.end}`).join("; ");
  $("signal-plans-heading").textContent = `Plans that change this signal${page.has_more_plans ? `: the latest ${page.plans.length}` : ""}`;
  renderTable("signal-plans", plans.toReversed(), {
    Plan: (plan) => createLink(`Plan ${plan.id}`, { plan: plan.id }),
    ...(run.summary?.periods ? { Period: describePeriods } : { Time: (plan) => formatTime(plan.time) }),
    Status: (plan) => createStatusBadges(plan), Control: createColumn((timing) => timing.policy),
    "Cycle (s)": createColumn((timing) => (timing.offset_s == null ? "free" : timing.cycle_s)), "Offset (s)": createColumn((timing) => timing.offset_s),
    "Splits (s)": (plan) => plan.timing?.splits_s.join(", "),
  }, "No plan changes this signal.", (rowElement, plan) => (rowElement.ariaSelected = plan.id === Number(planId)));
}
