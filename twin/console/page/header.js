// The parts of every screen: the daemon's state and commands, the banners, and the choice of run and time.
"use strict";

const STATE_LABELS = { daemon: "no daemon", broker: "no broker", feed: "no feed", hold: "held" };

function listBanners() {
  const { status, connectionError, renderError, run } = shell, daemon = status?.daemon;
  if (connectionError?.isUnauthorized) return [{ kind: "token", level: "warning", text: "This console needs its token.",
    action: createButton("Enter token", openTokenDialog) }];
  // The last status may be wrong by now, so none of its alerts is kept.
  if (connectionError) return [{ kind: "connection", level: "danger", text: `No current data: ${connectionError.message}. ` +
    `The state of the daemon, the feed and the broker is unknown${shell.statusTime ? ` since ${shell.statusTime}` : ""}.` }];
  const createAction = ({ kind }) => kind === "proposal" ? createPlanLink("Review", daemon.proposal.id)
    : kind === "unconfirmed" && createPlanLink("Details", daemon.plan);
  const createPlanLink = (text, plan) => createLink(text, { view: "plans", plan, ...getLatestRoute(daemon.run) });
  return [
    ...(daemon?.alerts ?? []).map((alert) => ({ ...alert, action: createAction(alert) })),
    status && !status.default_run && { kind: "empty", level: "info", text: "This log has no runs yet. Try: graphtsc-twin start --replay s5.csv" },
    daemon?.running && run && run.id !== daemon.run && { kind: "other-run", level: "info",
      text: `This is run ${run.id}. The daemon is in run ${daemon.run}.`, action: createLink("Follow the daemon", getLatestRoute(daemon.run)) },
    renderError && { kind: "error", level: "danger", text: `This view cannot be shown: ${renderError.message}.`,
      action: createElement("a", { href: "#" }, "Start page") },
  ].filter(Boolean);
}

// This needs no request, so that no failed or slow view can delay it.
function renderStatus() {
  const banners = listBanners(), daemon = shell.connectionError ? null : shell.status?.daemon;
  updateChildren("banners", banners.map(({ kind, level, text, action }) =>
    createElement("p", { key: kind, className: `banner ${level}` }, createElement("span", {}, text), action)));
  const problem = banners.find(({ kind }) => Object.hasOwn(STATE_LABELS, kind));
  const [label, level] = embeddedResponses ? ["offline report", ""] : shell.connectionError ? ["unknown", "danger"]
    : problem ? [STATE_LABELS[problem.kind], problem.level] : daemon?.running ? [`running, ${daemon.mode}`, "good"] : ["no daemon", ""];
  updateChildren("state", createElement("span", { className: `pill ${level}` }, label));
  updateChildren("actions", daemon?.running && createDaemonButtons(daemon));
  document.title = level === "danger" ? `⚠ ${label} · graphtsc-twin` : "graphtsc-twin";
}

function renderToolbar({ run, time, isLatest }, runs) {
  const describeRun = (each) => `Run ${each.id}: ${each.network}, ${each.mode}, ${formatTime(each.first_time ?? each.started_at).slice(0, 16)}`;
  $("toolbar").hidden = false;
  $("time-form").hidden = !time;
  $("latest").disabled = !shell.route.params.time && !shell.route.params.until;
  setOptions($("runs"), runs.map((each) => [each.id, describeRun(each)]), run.id);
  updateChildren("period", time && [createElement("span", { className: `pill ${isLatest ? "" : "warning"}` }, isLatest ? "latest" : "past"),
    " ", createElement("b", {}, formatTime(time)), ` ${run.timezone}`]);
}

// Resolves typed text to { run, time }. A report has one run and one period, and no server to parse the text.
async function locateTime(text) {
  const { id, period } = shell.run;
  if (!embeddedResponses) return requestJson(toRequestPath("time", { at: text, run: id }));
  const [, date, hour, rest] = text.trim().match(/^(?:(\d{4}-\d\d-\d\d)[ T]+)?(\d?\d)(:\d\d(?::\d\d)?)$/) ?? [];
  if (!hour) throw new Error("write a time such as 17:42 or 2027-01-04 17:42");
  const ends = [period.until, period.since], clock = `${hour.padStart(2, "0")}${rest.padEnd(6, ":00")}`;
  const candidates = (date ? [date] : ends.map((end) => end.slice(0, 10))).flatMap((day) => ends.map((end) => `${day}T${clock}${end.slice(-6)}`));
  const time = candidates.find((each) => isInPeriod(Date.parse(each)) && toLocalIso(Date.parse(each)) === each);
  if (!time) throw new Error(`this report covers ${formatTime(period.since)} to ${formatTime(period.until)}`);
  return { run: id, time };
}

async function goToTime(text, changes = {}) {
  const { run, time } = await locateTime(text);
  return navigate({ run, time, ...(run === shell.run.id && isInPeriod(Date.parse(time)) ? {} : { until: null }), ...changes });
}

function mountHeader() {
  $("runs").onchange = () => navigate(getLatestRoute(Number($("runs").value)));
  $("latest").onclick = () => setTime(null);
  $("time-form").onsubmit = withErrorNotice(async () => {
    await goToTime($("time-form").at.value);
    $("time-form").reset();
    showNotice("");
  });
}
