// The headline figures of a run, from the start of the period to the selected time.
"use strict";

const MINUTES_PER_HOUR = 60;

function renderFigures(id, context) {
  const figures = context.time ? listStreamFigures(context) : listOfflineFigures(context.run);
  updateChildren(id, figures.map(([label, value, detail]) => createElement("div", {},
    createElement("span", { className: "label" }, label), createElement("b", {}, value), createElement("span", {}, detail))));
}

function listOfflineFigures(run) {
  const { installed_delay_s: before, delay_s: after, signals, signals_changed: changedCount, sumo_runs: runCount } = run.summary ?? {};
  const plan = run.plans.at(-1), isChecked = plan?.status === "exported" && plan.gain_low != null;
  if (hasStream(run)) return [["Detector readings", "none yet", "The twin starts with the first full minute."]];
  return [
    before != null && after != null && ["Simulated delay saved", formatPercent(1 - after / before),
      `${formatNumber(before)} → ${formatNumber(after)} s/veh${isChecked ? `; range ${formatPercent(plan.gain_low)} to ${formatPercent(plan.gain_high)}` : ""}`],
    changedCount != null && ["Signals re-timed", `${changedCount} of ${signals}`, plan?.reason],
    runCount != null && ["SUMO runs", formatNumber(runCount), ""],
  ].filter(Boolean);
}

function listStreamFigures(context) {
  const { run, timeMs } = context, series = run.series, count = series.time.findLastIndex((time) => Date.parse(time) <= timeMs) + 1;
  const sumHours = (values, start, end) => values.slice(start, end).reduce((total, value) => total + value, 0) / 3600;
  const computeDelays = (start, end) => [series.installed_delay_s, series.steered_delay_s].map((values) => sumHours(values, start, end));
  const computeGain = ([before, after]) => (before ? 1 - after / before : null);
  const delays = computeDelays(0, count), getLast = (name) => series[name][count - 1];
  const hourlyGains = Array.from({ length: Math.floor(count / MINUTES_PER_HOUR) },
    (_, hour) => computeGain(computeDelays(hour * MINUTES_PER_HOUR, (hour + 1) * MINUTES_PER_HOUR))).filter((gain) => gain != null);
  const range = hourlyGains.length > 1 ? `; by hour ${formatPercent(Math.min(...hourlyGains), 0)} to ${formatPercent(Math.max(...hourlyGains), 0)}` : "";
  return [
    ["Simulated delay saved", formatPercent(computeGain(delays)),
      `${delays.map(formatNumber).join(" → ")} veh·h since ${formatTime(run.period.since).slice(0, 16)}${range}`],
    describePlanFigure(context),
    ["Counts matched (GEH < 5)", formatPercent(getLast("geh_under_5"), 0), `${formatPercent(getLast("held_out_geh_under_5"), 0)} of held-out counts`],
    ["Alarms in the period", formatNumber(run.alarms.filter(isUpTo(context)).length) + (run.alarms.length < run.row_limit ? "" : "+"),
      `${formatCount(getLast("faulty_detectors") ?? 0, "detector")} excluded`],
  ];
}

// Only a running daemon knows whether its last plan has expired at the controllers.
function describePlanFigure(context) {
  const { run, daemon, isLatest } = context, plans = [...run.earlier_plans, ...run.plans];
  const isCurrent = isLatest && daemon?.running && daemon.run === run.id;
  const plan = isCurrent ? plans.find(({ id }) => id === daemon.plan)
    : plans.findLast(({ applied_at: time }) => time && isUpTo(context)({ time }));
  const details = [
    plan?.applied_at && `applied ${formatTime(plan.applied_at).slice(0, 16)}`, plan?.controllers_sent && formatConfirmations(plan),
    plan?.simulated_gain != null && `simulated saving ${formatGain(plan)}`, isCurrent && daemon.waiting_for,
  ];
  return [isCurrent ? "Plan in force" : "Last plan applied",
    plan ? createLink(`Plan ${plan.id}`, { view: "plans", plan: plan.id }) : "none", details.filter(Boolean).join("; ")];
}
