// The charts under the map. A cursor marks the selected time, and a click on a line selects one.
"use strict";

const MAP_CHART_WINDOW_MINUTES = 5;
const mapCharts = { run: null, cursorTime: null };
const isSteeringStreet = (run) => ["approve", "auto"].includes(run.mode);

async function renderMapCharts({ run, timeMs }) {
  mapCharts.cursorTime = timeMs && formatTime(toLocalIso(timeMs));
  for (const [id, buildChart] of Object.entries({ delay: buildDelayChart, cusum: buildCusumChart })) {
    if (!run.series.time.length) showPlaceholder(id, "The twin processed no readings in this period.");
    else if (mapCharts.run !== run) await drawMapChart(id, run, buildChart(run));
    moveChartCursor(id);
  }
  mapCharts.run = run;
}

// The cursor is an element over the chart, since moving a Plotly shape redraws every trace.
function moveChartCursor(id) {
  const cursor = $(`${id}-cursor`), plotArea = $(id).querySelector(".nsewdrag");
  const parseAxisTime = (text) => Date.parse(`${text.replace(" ", "T")}${text.includes(" ") ? "Z" : ""}`);
  const [start, end, time] = plotArea ? [...$(id).layout.xaxis.range, mapCharts.cursorTime].map(parseAxisTime) : [];
  cursor.hidden = !(start <= time && time <= end);
  if (cursor.hidden) return;
  const area = plotArea.getBoundingClientRect(), parent = cursor.offsetParent?.getBoundingClientRect() ?? area;
  Object.assign(cursor.style, { left: `${area.left - parent.left + (area.width * (time - start)) / (end - start)}px`,
    top: `${area.top - parent.top}px`, height: `${area.height}px` });
}

async function drawMapChart(id, run, { traces, yaxis, planTimes = [] }) {
  const isNew = !$(id).data;
  await drawChart(id, traces, {
    revision: `${run.id} ${run.period.is_latest || run.period.until}`, yaxis,
    xaxis: createAxis(`Local time (${escapeHtml(run.timezone)})`, { type: "date" }),
    shapes: planTimes.map((time) =>
      ({ type: "line", x0: time, x1: time, yref: "paper", y0: 0, y1: 1, layer: "below", line: { color: GREEN, width: 1 } })),
  });
  if (!isNew) return;
  $(id).on("plotly_afterplot", () => moveChartCursor(id));
  $(id).on("plotly_click", ({ points: [point] }) => point.customdata && setTime(point.customdata));
}

const createMapSeriesTrace = ({ series }, name, y, line) =>
  ({ name, x: series.time.map(formatTime), y, mode: "lines", line, customdata: series.time, hovertemplate: "%{y:.1f}" });

function buildDelayChart(run) {
  const onStreet = isSteeringStreet(run), applied = run.plans.filter((plan) => plan.applied_at);
  const toHourlyRates = (delaysS) => delaysS.map((_, index) => {
    const samples = delaysS.slice(Math.max(0, index + 1 - MAP_CHART_WINDOW_MINUTES), index + 1);
    return samples.reduce((total, sample) => total + sample) / samples.length / 60;
  });
  return { yaxis: createAxis("veh·h per hour", { rangemode: "tozero" }), planTimes: applied.map((plan) => formatTime(plan.applied_at)), traces: [
    createMapSeriesTrace(run, `Installed${onStreet ? "" : " (as on the street)"}`, toHourlyRates(run.series.installed_delay_s),
      { color: GREY, dash: "dot", width: 2.5 }),
    createMapSeriesTrace(run, `Steered${onStreet ? " (as on the street)" : ""}`, toHourlyRates(run.series.steered_delay_s), { color: BLUE, width: 2.5 }),
    createMarkerTrace("Plan applied", applied.map((plan) => [formatTime(plan.applied_at), 0, `Plan ${plan.id}: ${plan.reason}`]),
      { symbol: "triangle-up", color: GREEN, size: 13 }),
    createMarkerTrace("Retraining", run.retrainings.map((row) => [formatTime(row.time), 0,
      `Model ${row.model_version} ${row.promoted ? "promoted" : "kept"}`]), { symbol: "diamond-open", color: "#33414e", size: 9 }),
  ] };
}

const buildCusumChart = (run) => ({ yaxis: createAxis("CUSUM ÷ limit", { range: [0, 1.15] }), traces: [
  createMapSeriesTrace(run, "CUSUM", run.series.cusum, { color: ORANGE, width: 1.5 }),
  createMarkerTrace("Alarm", run.alarms.map((alarm) => [formatTime(alarm.time), 1, `${alarm.place}: ${alarm.detail}`]), { color: RED, size: 9 }),
] });
