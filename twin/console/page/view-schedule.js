// A run of `schedule`: each day type's periods, over its typical counts.

const DAY_S = 86400, DAY_TYPE_COUNT = 2, PERIOD_COLORS = [BLUE, ORANGE, GREEN, PURPLE, SKY, RED], PLOT_MARGIN = { l: 56, r: 18, t: 0, b: 28 };

registerView({
  name: "schedule", title: "Schedule", order: 15, render: renderSchedule, applies: (run) => !!run.summary?.periods, isDefault: () => true,
  html: `<div class="results">${Array.from({ length: DAY_TYPE_COUNT }, (_, index) => `
    <article id="schedule-${index}">
      <h2 id="schedule-heading-${index}"></h2>
      <div id="schedule-strip-${index}" class="schedule-strip" style="margin: 0 ${PLOT_MARGIN.r}px 0 ${PLOT_MARGIN.l}px"></div>
      <div id="schedule-chart-${index}" class="chart"></div>
      <div id="schedule-periods-${index}" class="compact"></div>
    </article>`).join("")}
    <p class="note">Counts are summed over the detectors. Delays and gains are simulated in SUMO, against the installed plan.
      A breakpoint's gain is against the previous period's plan, and its cost is the delay that its transition adds.</p></div>`,
});

const formatClock = (seconds) => [seconds / 3600, (seconds / 60) % 60].map((part) => String(Math.floor(part)).padStart(2, "0")).join(":");

async function renderSchedule({ run }) {
  const days = await fetchJson(`runs/${run.id}/schedules`);
  for (let index = 0; index < DAY_TYPE_COUNT; index++) {
    $(`schedule-${index}`).hidden = !days[index];
    if (days[index]) renderDay(days[index], index, run.summary.periods);
  }
}

function renderDay(day, index, summaries) {
  const planIds = [...new Set(day.periods.map((period) => period.plan_id).filter(Boolean))];
  const periods = day.periods.map((period) => ({
    ...summaries.find((summary) => summary.plan_id === period.plan_id), ...period,
    times: `${formatClock(period.start_s)} to ${formatClock(period.end_s)}`,
    color: period.plan_id ? PERIOD_COLORS[planIds.indexOf(period.plan_id) % PERIOD_COLORS.length] : GREY,
  }));
  const createPlanLink = (period, prefix = "") => createLink(`${prefix}${period.plan_id}`, { view: "plans", plan: period.plan_id });
  $(`schedule-heading-${index}`).textContent =
    `${day.days[0].toUpperCase()}${day.days.slice(1)}: typical counts of ${formatCount(day.day_count, "day")}`;
  updateChildren(`schedule-strip-${index}`, periods.map((period) => createElement("div",
    { style: `width:${(100 * (period.end_s - period.start_s)) / DAY_S}%;--period:${period.color}`, title: period.times },
    period.plan_id ? Object.assign(createPlanLink(period), { ariaLabel: `Plan ${period.plan_id}, ${period.times}` })
      : createElement("span", {}, "Installed"))));
  drawCounts(`schedule-chart-${index}`, day, periods);
  renderTable(`schedule-periods-${index}`, periods, {
    Period: (period) => period.times, Plan: (period) => (period.plan_id ? createPlanLink(period, "Plan ") : "Installed: no counts"),
    "Longest cycle (s)": (period) => period.cycle_s, "Signals changed": (period) => (period.kept_installed ? "none: installed plan kept" : period.signals_changed),
    "Simulated delay (s/veh)": (period) => (period.delay_s == null || !period.checked ? period.plan_id && "not simulated"
      : createValueChange(period.installed_delay_s ?? undefined, period.kept_installed ? period.installed_delay_s : period.delay_s, formatNumber)),
    "Breakpoint gain (veh·h)": (period) => period.gain_veh_h?.toFixed(2), "Breakpoint cost (veh·h)": (period) => period.transition_cost_veh_h?.toFixed(2),
  }, "");
}

function drawCounts(id, day, periods) {
  const stepH = $(id).clientWidth < 500 ? 6 : 2, hours = Array.from({ length: 24 / stepH + 1 }, (_, index) => index * stepH);
  drawChart(id, [{
    x: day.flows_vph.map((_, index) => ((index + 0.5) * day.bin_s) / 3600), y: day.flows_vph, mode: "lines", line: { color: "#1c2733", width: 1.5 },
    text: day.flows_vph.map((_, index) => formatClock(index * day.bin_s)), hovertemplate: "%{text}: %{y:,.0f} veh/h<extra></extra>",
  }], {
    showlegend: false, margin: PLOT_MARGIN,
    xaxis: createAxis("", { range: [0, 24], fixedrange: true, automargin: false, tickvals: hours, ticktext: hours.map((hour) => formatClock(hour * 3600)) }),
    yaxis: createAxis("Counts (veh/h)", { rangemode: "tozero", fixedrange: true, automargin: false, tickformat: "~s" }),
    shapes: periods.map((period) => ({ type: "rect", layer: "below", x0: period.start_s / 3600, x1: period.end_s / 3600, yref: "paper", y0: 0, y1: 1,
      fillcolor: period.color, opacity: 0.13, line: { width: 0 } })),
  });
}
