// The shell: routing, the selected time, polling and rendering.
//
// Every .js and .css file in this directory is loaded. A file named view-*.js has its own scope, and calls
//   registerView({ name, title, order, html, applies(run), isDefault(run), mount(element), render(context) })
// A view without `title` has no navigation link. `html` is static markup, inserted once before `mount`. `render` may be
// async, and is called after each change of the URL or the data, with
//   { element, run, params, time, timeMs, isLatest, isLive, isOffline, daemon }
// `registerPanel` takes the same fields, for a strip above every view.
//
// All state is in the URL: #view?run=&until=&time=&signal=&plan=. `until` ends the loaded period of 24 hours, and
// `time` is the selected time within it. Change them with `navigate` and `setTime`.
"use strict";

const POLL_INTERVAL_MS = 1500, POLL_TIMEOUT_MS = 7000, NOTICE_DURATION_MS = 10e3, URL_UPDATE_DELAY_MS = 300, PERIOD_MS = 86400e3;
const SHARED_PARAMS = ["run", "until", "time"];
const shell = { views: [], panels: [], route: parseRoute(), run: null, status: null, isRendering: false, isDirty: false };

const registerView = (view) => shell.views.push({ order: 50, ...view });
const registerPanel = (panel) => shell.panels.push(panel);
const isApplicable = (component) => component.applies?.(shell.run) ?? true;
const hasStream = (run) => run.last_time != null || ["shadow", "approve", "auto", "replay"].includes(run.mode);
const isInPeriod = (timeMs) => Date.parse(shell.run.period.since) <= timeMs && timeMs <= Date.parse(shell.run.period.until);
// The latest view also has the events after the twin's time, which stops with the feed.
const isUpTo = ({ isLatest, timeMs }) => (row) => isLatest || Date.parse(row.time) <= timeMs;
// Without `run` in the URL, the page follows the daemon across restarts.
const getLatestRoute = (runId) => ({ run: runId === shell.status.default_run ? null : runId, until: null, time: null });
const getSignalName = (signal) => (Object.hasOwn(shell.run?.names ?? {}, signal) ? shell.run.names[signal] : signal);

function parseRoute() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/);
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

// Another view inherits only `SHARED_PARAMS`, and another run also `signal`. A null value removes a parameter.
function mergeRoute({ view = shell.route.view, ...changes }) {
  const isSameView = view === shell.route.view;
  const isSameRun = !("run" in changes) || Number(changes.run ?? shell.status.default_run) === shell.run?.id;
  const kept = Object.entries(shell.route.params).filter(([name]) =>
    SHARED_PARAMS.includes(name) || (isSameView && (isSameRun || name === "signal")));
  return { view, params: Object.fromEntries(toQuery({ ...Object.fromEntries(kept), ...changes })) };
}

const formatRoute = ({ view, params }) => `#${view}${Object.keys(params).length ? `?${toQuery(params)}` : ""}`;
const createLink = (text, changes) => createElement("a", { href: formatRoute(mergeRoute(changes)) }, text);
const createSignalLink = (signal) => (shell.views.some((view) => view.name === "signal" && isApplicable(view))
  ? createLink(getSignalName(signal), { view: "signal", signal }) : getSignalName(signal));

function createAlarmLocation({ place, signal }) {
  if (!signal || !Object.hasOwn(shell.run.names, signal)) return place;
  return place === `signal ${signal}` ? createSignalLink(signal) : [createSignalLink(signal), `: ${place}`];
}

// With `replace`, no history entry is added, and the URL follows after a delay, since browsers limit its update rate.
function navigate(changes, { replace = false } = {}) {
  shell.route = mergeRoute(changes);
  if (!replace) history.pushState(null, "", formatRoute(shell.route));
  else shell.urlTimer ||= setTimeout(() => {
    shell.urlTimer = 0;
    history.replaceState(null, "", formatRoute(shell.route));
  }, URL_UPDATE_DELAY_MS);
  return requestRender();
}

// Converts epoch milliseconds to ISO 8601 in the run's time zone, with its offset.
function toLocalIso(timeMs) {
  const timeZone = shell.run.timezone.replace(/^UTC(?=[+-])/, "");
  if (shell.timeFormat?.timeZone !== timeZone) shell.timeFormat = { timeZone,
    formatter: new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" }) };
  const local = shell.timeFormat.formatter.format(timeMs).replace(" ", "T");
  const offsetMs = Date.parse(`${local}Z`) - Math.floor(timeMs / 1000) * 1000;
  return `${local}${offsetMs < 0 ? "-" : "+"}${new Date(Math.abs(offsetMs)).toISOString().slice(11, 16)}`;
}

// `time` is epoch milliseconds, ISO 8601 with an offset, or null for the latest. The period moves to include it.
function setTime(time) {
  if (time == null) return navigate(getLatestRoute(shell.run.id), { replace: true });
  const timeMs = new Date(time).getTime();
  return navigate({ run: shell.run.id, time: toLocalIso(timeMs), ...(isInPeriod(timeMs) ? {} : { until: null }) }, { replace: true });
}

// The result of one action. It is temporary, so that it cannot contradict a later state.
function showNotice(text, { isError = false } = {}) {
  clearTimeout(shell.noticeTimer);
  Object.assign($("notice"), { textContent: text, hidden: !text, className: isError ? "danger" : "" });
  if (text) shell.noticeTimer = setTimeout(showNotice, NOTICE_DURATION_MS, "");
}

const withErrorNotice = (handler) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  try {
    await handler(event);
  } catch (error) {
    showNotice(`Failed: ${error.message}.`, { isError: true });
  }
};

// Renders never overlap: requests that arrive during one are merged into the next.
async function requestRender() {
  shell.isDirty = true;
  if (shell.isRendering) return;
  shell.isRendering = true;
  while (shell.isDirty) {
    shell.isDirty = false;
    shell.renderError = await renderPage().then(() => null, (error) => error);
    // Otherwise another run's or time's content would remain under this URL. Without a server it is all there is.
    if (shell.renderError && !shell.renderError.isNetworkError) for (const view of shell.views) view.element.hidden = true;
    renderStatus();
  }
  shell.isRendering = false;
}

// A selected time outside the loaded period loads the 24 hours around it.
async function fetchRun(runId, { until, time }) {
  shell.run = await fetchJson(`runs/${runId}`, { until });
  if (!time || !shell.run.period.until || isInPeriod(Date.parse(time))) return shell.run;
  const end = toLocalIso(Date.parse(time) + PERIOD_MS / 2);
  shell.run = await fetchJson(`runs/${runId}`, { until: end });
  if (shell.route.params.time === time && until !== end) navigate({ until: end }, { replace: true });
  return shell.run;
}

async function renderPage() {
  const { view: viewName, params } = shell.route, runId = params.run ?? shell.status?.default_run;
  if (!runId || !shell.status) return;
  if (params.time && Number.isNaN(Date.parse(params.time))) throw new Error(`the URL's time, ${params.time}, is not in ISO 8601`);
  const runs = await fetchJson("runs"), run = await fetchRun(encodeURIComponent(runId), params);
  const views = shell.views.filter(isApplicable);
  const view = views.find(({ name }) => name === viewName) ?? views.find((each) => each.isDefault?.(run)) ?? views[0];
  if (shell.route.view === viewName) shell.route.view = view.name;
  const time = run.period.until && (params.time ?? run.period.until), isOffline = !!embeddedResponses;
  const context = { run, params, time, timeMs: time && Date.parse(time), isOffline, daemon: shell.status.daemon,
    isLatest: !time || (!params.time && run.period.is_latest), isLive: !!run.running && !isOffline };
  updateChildren("navigation", views.filter(({ title }) => title).map(({ name, title }) =>
    Object.assign(createLink(title, { view: name }), { ariaCurrent: name === view.name ? "page" : null })));
  renderToolbar(context, runs);
  const shown = [...shell.panels.filter(isApplicable), view];
  for (const component of [...shell.panels, ...shell.views]) component.element.hidden = !shown.includes(component);
  for (const component of shown) await component.render({ ...context, element: component.element });
}

// The status is small. The run is fetched and drawn again only if the status shows that it has changed.
async function refreshStatus() {
  const previous = shell.status, hadError = shell.connectionError;
  try {
    const runId = Number(shell.route.params.run) || null;
    shell.status = await requestJson(toRequestPath("status", { run: runId }), { timeoutMs: POLL_TIMEOUT_MS });
    Object.assign(shell, { connectionError: null, statusTime: shell.run && formatTime(toLocalIso(Date.now())) });
  } catch (error) {
    shell.connectionError = error;
    if (error.isUnauthorized && !hadError?.isUnauthorized && !$("ask").open) openTokenDialog();
  }
  const summarize = (status) => JSON.stringify([status?.daemon?.held, status?.daemon?.plan, status?.daemon?.alerts.map(({ kind }) => kind)]);
  const hasStateChanged = shell.connectionError || summarize(previous) !== summarize(shell.status);
  if (hasStateChanged && !$("notice").className) showNotice("");
  renderStatus();
  if (shell.connectionError || (previous?.revision === shell.status.revision && !shell.renderError)) return;
  responseCache.clear();
  requestRender();
}

async function pollServer() {
  await refreshStatus();
  if (!embeddedResponses) setTimeout(pollServer, POLL_INTERVAL_MS);
}

function mountComponent(component, parent, id) {
  component.element = createElement("section", { id, hidden: true, innerHTML: component.html ?? "" });
  parent.append(component.element);
  component.mount?.(component.element);
}

addEventListener("DOMContentLoaded", () => {
  shell.views.sort((one, other) => one.order - other.order);
  for (const panel of shell.panels) mountComponent(panel, $("panels"), `panel-${panel.name}`);
  for (const view of shell.views) mountComponent(view, $("views"), `view-${view.name}`);
  mountHeader();
  narrowScreen.onchange = requestRender;
  addEventListener("popstate", () => {
    shell.route = parseRoute();
    requestRender();
  });
  pollServer();
});
