// The period's changes of timing, and each signal's transition in one of them.

registerView({
  name: "transitions", title: "Transitions", order: 35, applies: hasStream, render: renderTransitions,
  html: `
    <div class="results">
      <article><h2>Changes of timing</h2><div id="transition-groups" class="compact scroll"></div></article>
      <div id="transition-details">
        <div id="transition-figures" class="figures"></div>
        <article>
          <div class="result-heading">
            <h2 id="transition-heading"></h2>
            <input id="transition-search" type="search" placeholder="Street or signal id" aria-label="Search transitions">
          </div>
          <div id="transition-rows" class="compact"></div>
          <p class="note">A signal finishes its running cycle, and then runs transition cycles until it is in step with its new offset.
            Each bar spans the whole change, and a line marks the selected time. Ring-barrier signals' times are predicted.</p>
        </article>
      </div>
    </div>`,
});

const getDurationS = (row) => (Date.parse(row.in_step_at) - Date.parse(row.time)) / 1000;
const formatSpan = (seconds) => (seconds < 60 ? `${Math.round(seconds)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`);

async function renderTransitions(context) {
  const { run, params, time, timeMs } = context;
  const groups = run.period.since ? await fetchJson(`runs/${run.id}/transition-groups`, getPeriodQuery(run)) : [];
  const started = groups.filter(isUpTo(context));
  const group = started.find(({ id }) => String(id) === params.transition) ?? started.at(-1);
  renderTable("transition-groups", started.toReversed(), {
    Start: (row) => createLink(formatTime(row.time), { transition: row.id }),
    To: (row) => (row.plan_id ? createTransitionTarget(row) : "Installed or unlogged plan"), Cause: (row) => row.cause, Where: describeTransitionPlace,
    Signals: (row) => row.signal_count, "All in step after": (row) => formatSpan(getDurationS(row)),
  }, `No transition in this period${time ? ` up to ${formatTime(time)}` : ""}.`, (rowElement, row) => (rowElement.ariaSelected = row === group));
  $("transition-details").hidden = !group;
  if (!group) return;

  const rows = await fetchJson(`transitions/${group.id}/group`, { since: group.time, until: group.last_time });
  const isActive = (row) => Date.parse(row.time) <= timeMs && timeMs < Date.parse(row.in_step_at);
  updateChildren("transition-figures",
    createResultFigure("Signals changed", group.signal_count, describeTransitionPlace(group)),
    createResultFigure("In transition", rows?.filter(isActive).length ?? "–", `at ${formatTime(time)}`),
    createResultFigure("All in step after", formatSpan(getDurationS(group)), `at ${formatTime(group.in_step_at)}`),
    createResultFigure("Most transition cycles", group.cycles, "at one signal"));
  $("transition-heading").textContent = `Transitions from ${formatTime(group.time)}, longest first`;
  bindSearchInput("transition-search", params);
  const shown = (rows ?? []).filter((row) => matchesSignalSearch(row.signal, params.search)).sort((one, other) => getDurationS(other) - getDurationS(one));
  renderLimitedTable("transition-rows", shown, {
    Signal: (row) => createSignalLink(row.signal), ...TRANSITION_TIMING_COLUMNS, Duration: (row) => formatSpan(getDurationS(row)),
    Progress: (row) => createProgressBar(row, group, timeMs, isActive(row)),
  }, rows ? "No signal matches." : "This report omits these transitions, to limit its size. The console has them.");
}

function createProgressBar(row, group, timeMs, isActive) {
  const getPercent = (ms) => (ms - Date.parse(group.time)) / 10 / Math.max(1, getDurationS(group));
  const left = getPercent(Date.parse(row.time)), right = getPercent(Date.parse(row.in_step_at)), cursor = getPercent(timeMs);
  const state = isActive ? "in transition" : timeMs < Date.parse(row.time) ? "not started" : "in step";
  return createElement("div", { className: "transition-progress" },
    createElement("div", { className: "transition-track" },
      createElement("i", { className: isActive ? "active" : "", style: `left:${left}%;width:${right - left}%` }),
      cursor >= 0 && cursor <= 100 && createElement("u", { style: `left:${cursor}%` })),
    createElement("span", { className: `pill ${isActive ? "warning" : ""}` }, state));
}
