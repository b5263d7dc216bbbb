// The plan history, and one plan's reasons, timings, delay changes and time-space diagram.

registerView({
  name: "plans", title: "Plans", order: 20, render: renderPlans,
  applies: (run) => run.mode !== "measure", isDefault: (run) => run.mode === "optimize",
  mount: () => ($("corridor").onchange = $("side").onchange = () => navigate({ corridor: $("corridor").value, side: $("side").value })),
  html: `
    <article>
      <h2>Plan history</h2><div id="history" class="scroll"></div>
      <details id="status-meanings"><summary>What the outcomes mean</summary><div id="status-list"></div></details>
    </article>
    <div id="plan" hidden>
      <article id="reasons"></article>
      <article id="policy-card">
        <h2>Actuated and adaptive signals: the charts below show their base plans</h2>
        <div id="policies" class="scroll"></div>
      </article>
      <div class="columns even">
        <article><h2>Splits before and after, in seconds</h2><div class="scroll high"><div id="splits"></div></div></article>
        <article><h2>Approaches with the largest simulated delay changes</h2><div id="approaches" class="chart"></div></article>
      </div>
      <article>
        <h2>Time-space diagram, at the speed limit</h2>
        <form class="corner">
          <label>Corridor <select id="corridor"></select></label>
          <label>Plan <select id="side"><option value="after">selected</option><option value="before">previous</option></select></label>
        </form>
        <div id="bands" class="chart"></div>
        <p id="bands-note" class="note"></p>
      </article>
    </div>`,
});

let drawnInputs = [];

async function renderPlans(context) {
  const { run, params, daemon, isLatest } = context, rows = [...run.earlier_plans, ...run.plans.filter(isUpTo(context))];
  const inForceId = isLatest && daemon?.running && daemon.run === run.id ? daemon.plan : null;
  const id = params.plan ?? (rows.findLast((p) => p.status === "proposed") ?? rows.findLast((p) => p.applied_at) ?? rows.at(-1))?.id;
  const selectPlan = (row) => navigate({ plan: row.id });
  const describeRow = (row) => [String(row.id), row.id === inForceId && [" ", createElement("span", { className: "pill good" }, "in force")],
    run.earlier_plans.includes(row) && createElement("div", { className: "note" }, row.run_id === run.id ? "before this period" : `from run ${row.run_id}`)].flat();
  renderTable("history", rows.toReversed(), {
    Plan: describeRow, Time: (p) => createTime(p.time), Outcome: createPlanBadges, Trigger: (p) => p.trigger,
    "Simulated saving": (p) => createElement("span", { className: "nowrap" }, formatGain(p)), "Decided by": (p) => p.decided_by, Reason: formatReason,
  }, isLatest && run.running ? `No plan yet: ${run.status?.waiting_for || "monitoring for a demand change"}.` : "No plan was made in this period, or applied before it.",
  (rowElement, row) => Object.assign(rowElement, { tabIndex: 0, ariaSelected: String(row.id) === String(id),
    onclick: () => selectPlan(row), onkeydown: (event) => event.key === "Enter" && selectPlan(row) }));
  updateChildren("status-list", createDefinitionList(Object.entries(run.status_meanings)));
  $("plan").hidden = !id;
  if (!id) return;
  const plan = await fetchJson(`plans/${encodeURIComponent(id)}`);
  const controllersSent = Object.keys(plan.confirmations ?? {}).length;
  updateChildren("reasons", createElement("h2", {}, `Plan ${plan.id} `, createPlanBadges({ ...plan, controllers_sent: controllersSent })),
    createDefinitionList(describePlan(plan, run)), createElement("div", { key: plan.id, className: "buttons" },
      daemon?.running && daemon.proposal?.id === plan.id && createDecisionButtons(plan), createButton("Timing sheet", withErrorNotice(() => downloadSheet(plan)))));
  // A change of time alone leaves the plan's charts as they are.
  const inputs = [plan, run, params.corridor, params.side, isNarrow()];
  if (inputs.every((input, index) => input === drawnInputs[index])) return;
  drawnInputs = inputs;
  renderPolicies(plan);
  renderSplits(plan);
  drawApproaches(plan);
  drawBands(plan, run.map.corridors, params);
}

async function downloadSheet(plan) {
  const file = new Blob([(await fetchJson(`plans/${plan.id}/sheet`)).html], { type: "text/html" });
  createElement("a", { href: URL.createObjectURL(file), download: `plan-${plan.id}.html` }).click();
}

const formatReason = (plan) => (plan.threshold ? `${plan.reason}; ${plan.threshold}` : plan.reason);

function describePlan(plan, run) {
  const confirmed = Object.keys(plan.confirmations ?? {}).filter((signal) => plan.confirmations[signal]);
  const unconfirmed = Object.entries(plan.unconfirmed).map(([signal, reason]) => createElement("div", {}, createSignalLink(signal), `: ${reason}`));
  return [
    ["Outcome", run.status_meanings[plan.status]],
    ["Trigger", plan.alarm ? ["an alarm at ", createAlarmLocation(plan.alarm), `: ${plan.alarm.detail}`].flat() : plan.trigger],
    ["Reason", formatReason(plan)],
    plan.status === "proposed" && ["Expires", formatTime(plan.expires_at)],
    (plan.decided_by || plan.applied_at) && ["Decided by", plan.decided_by ?? "the daemon"],
    ...plan.commands.map((c) => [formatTime(c.time),
      `${c.who}: ${c.action} (${c.why || "no reason given"})${c.accepted ? "" : `, not carried out: ${c.result}`}`]),
    confirmed.length > 0 && ["Confirmed by", confirmed.map(getSignalName).join(", ")],
    unconfirmed.length > 0 && ["Not confirmed by", unconfirmed],
    plan.simulated_gain != null && ["Simulated saving", `${formatGain(plan)} of delay, in SUMO against the previous plan`],
    plan.predicted_gain != null && ["Predicted saving", `${formatPercent(plan.predicted_gain)} of delay, by the surrogate model`],
    plan.observed_gain != null && ["While it ran", `${formatPercent(plan.observed_gain)} of simulated delay saved in the twin, against the installed timings`],
    plan.demand_vph != null && ["Demand", `${formatNumber(Math.round(plan.demand_vph))} veh/h`],
  ];
}

function renderPolicies(plan) {
  const signals = plan.signals.filter((signal) => signal.policy !== "fixed");
  const greens = Map.groupBy(plan.greens, (green) => green.signal);
  const formatGreen = (g) => `stage ${g.stage}: ${g.count} × ${g.mean_s} s${g.place === "twin" ? " (simulated)" : ""}`;
  $("policy-card").hidden = !signals.length;
  renderTable("policies", signals, {
    Signal: (s) => createSignalLink(s.signal), Policy: (s) => s.policy, Steering: (s) => s.steering,
    "Greens that ran": (s) => greens.get(s.signal)?.map(formatGreen).join("; "),
  }, "Every signal is fixed-time.");
}

function renderSplits(plan) {
  const signals = plan.signals.filter((signal) => signal.changed);
  if (!signals.length) return showPlaceholder("splits", "This plan changes no signal.");
  const spanS = Math.max(...signals.flatMap((signal) => [signal, signal.before]).map((timing) => layOutRings(timing).lengthS));
  const createRow = (name, timing) => createElement("div", { className: name }, createElement("span", {}, name),
    createElement("span", {}, formatCycle(timing)), createTimingBars(timing, spanS));
  updateChildren("splits", signals.map((signal) => createElement("div", { className: "timing-change", key: signal.signal },
    createElement("b", {}, createSignalLink(signal.signal)), createRow("before", signal.before), createRow("after", signal))));
}

function drawApproaches(plan) {
  const approaches = plan.approaches ?? [];
  const shown = approaches.length > 16 ? [...approaches.slice(0, 8), ...approaches.slice(-8)] : approaches;
  if (!shown.length) return showPlaceholder("approaches", "This plan was not simulated against the previous plan.");
  const createBarTrace = (name, color, isIncrease) => {
    const rows = shown.map((a, i) => ({ ...a, i, change: a.after_s - a.before_s })).filter((a) => a.change > 0 === isIncrease);
    return {
      type: "bar", orientation: "h", name, marker: { color }, x: rows.map((a) => a.change), y: rows.map((a) => a.i),
      width: 0.7, hoverinfo: "text",
      hovertext: rows.map((a) => `${escapeHtml(a.name)} at ${escapeHtml(getSignalName(a.signal))}, ${a.flow_vph} veh/h: ${a.before_s} s before, ${a.after_s} s after`),
    };
  };
  drawChart("approaches", [createBarTrace("Delay increases", RED, true), createBarTrace("Delay decreases", BLUE, false)], {
    barmode: "overlay", xaxis: createAxis("Change in delay (s/veh)", { zeroline: true }),
    yaxis: createCategoryAxis(shown.map((a) => truncateLabel(`${getSignalName(a.signal)}: ${a.name}`, isNarrow() ? 20 : 44))),
  });
}

function drawBands(plan, corridors, { corridor = 0, side = "after" }) {
  $("corridor").form.hidden = !corridors?.length;
  updateChildren("bands-note");
  if (!corridors) return showPlaceholder("bands", "This run has not found its corridors yet.");
  setOptions($("corridor"), corridors.map((stops, i) => [i,
    `${getSignalName(stops[0].signal)} → ${getSignalName(stops.at(-1).signal)} (${stops.length} signals)`]), corridor);
  $("side").value = side;
  const stops = corridors[corridor] ?? corridors[0];
  const signals = stops?.map((stop) => plan.signals.find((s) => s.signal === stop.signal)) ?? [];
  const timings = signals.map((signal) => (side === "before" ? signal?.before : signal));
  updateChildren("bands-note", timings.some((timing) => timing?.windows && timing.policy !== "fixed") &&
    "Actuated and adaptive signals are drawn with their planned splits. The greens that really run may start and end at other times.");
  if (!stops) return showPlaceholder("bands", "No road goes straight through two signals in this network.");
  const cycles = timings.map((timing) => timing?.windows);
  if (!cycles.some(Boolean)) return showPlaceholder("bands", "These signals run free or by their installed schedules, so they have no fixed bands.");
  // Undefined for a signal with no single cycle.
  const isGreen = (i, time) => cycles[i]?.windows_s.some((span, interval) => span && stops[i].green[interval] &&
    (((time - span[0]) % cycles[i].cycle_s) + cycles[i].cycle_s) % cycles[i].cycle_s < span[1] - span[0]);
  const end = Math.round(2 * Math.max(...cycles.map((cycle) => cycle?.cycle_s ?? 0)) + stops.at(-1).time_s);
  const findIntervals = (predicate, from = 0) => {
    const intervals = [];
    for (let t = from; t < end; t++) if (predicate(t + 0.5)) intervals.at(-1)?.[1] === t ? intervals.at(-1)[1]++
      : intervals.push([t, t + 1]);
    return intervals;
  };
  const getBandPolygons = (first, last) => {
    const part = stops.slice(first, last + 1), getTravelTime = (stop) => stop.time_s - part[0].time_s;
    return findIntervals((t) => part.every((stop, k) => isGreen(first + k, t + getTravelTime(stop))), -end).map(([a, b]) =>
      [...part.map((s) => [a + getTravelTime(s), s.distance_m]), ...part.map((s) => [b + getTravelTime(s), s.distance_m]).reverse()]);
  };
  const getSignalSegments = (green) => stops.flatMap((stop,
    i) => findIntervals((t) => isGreen(i, t) === green).map((span) => span.map((t) => [t, stop.distance_m])));
  const labels = stops.map((stop) => `${truncateLabel(getSignalName(stop.signal), 36)} · ${stop.distance_m} m`);
  drawChart("bands", [
    createPathTrace("Green to the next signal", stops.slice(1).flatMap((_, i) => getBandPolygons(i, i + 1)), { width: 0 },
      { fill: "toself", fillcolor: "rgba(86,180,233,.25)" }),
    createPathTrace("Green through the corridor", getBandPolygons(0, stops.length - 1), { width: 0 },
      { fill: "toself", fillcolor: "rgba(0,114,178,.45)" }),
    createPathTrace("No fixed cycle", getSignalSegments(undefined), { color: GREY, width: 2, dash: "dot" }),
    createPathTrace("Red or yellow", getSignalSegments(false), { color: RED, width: 2 }),
    createPathTrace("Green", getSignalSegments(true), { color: GREEN, width: 8 }),
  ], {
    xaxis: createAxis("Time from the sync point (s)", { range: [0, end] }),
    yaxis: createAxis("", { tickvals: stops.map((s) => s.distance_m), ticktext: labels, showticklabels: !isNarrow() }),
    // On a narrow screen, tick labels would leave no room for the diagram.
    annotations: isNarrow() ? stops.map((stop, i) => ({ text: labels[i], xref: "paper", x: 0, xanchor: "left", y: stop.distance_m,
      yanchor: "bottom", yshift: 4, showarrow: false, bgcolor: "#fffc" })) : [],
  });
}
