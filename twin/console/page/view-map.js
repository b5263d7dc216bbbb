// The main view: the map, its lists and the charts, all at the selected time.
// URL parameters: `measure` (queue or delay) and `twin` (installed, steered or difference).

const ALARM_WINDOW_MS = 30 * MAP_MINUTE_MS, MAX_RANKED_EDGES = 6, FOCUS_SCALE = 0.8;
const TWIN_TITLES = { installed: "Installed", steered: "Steered", difference: "Difference" };
const POLICY_TITLES = { fixed: "Fixed time", actuated: "Actuated", adaptive: "Adaptive" };
// `limits` separate the levels of `LEVEL_STYLES`, and `changeLimits` those of `CHANGE_STYLES` on each side of zero.
const MEASURES = {
  queue: { title: "Queue", unit: "veh/lane", ranking: "Longest queues", limits: [2, 5, 10, 20], changeLimits: [2, 5] },
  delay: { title: "Delay", unit: "s/veh", ranking: "Longest delays", limits: [20, 35, 55, 80], changeLimits: [10, 25] },
};
const toStyles = (pairs) => pairs.map(([color, width]) => ({ color, width }));
const LEVEL_STYLES = toStyles([["#4a6178", 2], ["#f2e25c", 2.8], ["#ffa630", 3.4], ["#ff5a36", 4], ["#ff4fc3", 4.6]]);
const CHANGE_STYLES = toStyles([["#2f9bff", 4.4], ["#9ad4ff", 3], ["#4a6178", 2], ["#ffc477", 3], ["#ff5a36", 4.4]]);
const NO_VALUE_STYLE = { color: "#33465a", width: 1.6 };
const current = { canvas: null, runId: null, geometry: null, state: null, alarms: [], hover: [null] };

registerView({
  name: "map", title: "Map", order: 10, applies: (run) => run.mode !== "measure",
  html: `
    <div class="map-layout">
      <article class="map-card">
        <div class="map-toolbar"><h2 id="map-title"></h2><span id="map-measures" role="group" aria-label="Measure"></span>
          <span id="map-twins" role="group" aria-label="Timings"></span></div>
        <div class="map-frame">
          <canvas id="map" tabindex="0" role="img" aria-label="Map. The arrow keys pan, and + and - zoom."></canvas>
          <div id="map-zoom"></div><p id="map-notice" hidden></p><div id="map-tooltip" role="tooltip" hidden></div>
        </div>
        <div id="map-legend"></div>
      </article>
      <div id="map-lists"></div>
    </div>
    <div id="figures" class="figures"></div>
    <div id="map-charts" class="columns">
      <article><h2>Simulated delay, 5-minute mean</h2><div id="delay" class="chart"></div><i id="delay-cursor" hidden></i></article>
      <article><h2>Change detection</h2><div id="cusum" class="chart"></div><i id="cusum-cursor" hidden></i></article>
    </div>`,
  mount() {
    current.canvas = new MapCanvas($("map"), { onHover: showTooltip,
      onSelect: (target, pixel) => (target?.signal != null && hasSignalView() ? navigate({ view: "signal", signal: target.signal })
        : showTooltip(target, pixel)) });
    const { camera } = current.canvas;
    updateChildren("map-zoom", [["+", "Zoom in", () => camera.zoomBy(2)], ["−", "Zoom out", () => camera.zoomBy(0.5)],
      ["Fit", "Show the whole network", () => camera.fitBounds()],
    ].map(([text, title, onclick]) => Object.assign(createButton(text, onclick), { title, ariaLabel: title })));
  },
  async render(context) {
    const { run, params, timeMs } = context;
    const [state] = await Promise.all([loadMapState(context), renderFigures("figures", context)]);
    if (run.id !== current.runId) Object.assign(current, { runId: run.id, geometry: buildMapGeometry(run.map) });
    const isRecent = ({ time }) => timeMs - Date.parse(time) < ALARM_WINDOW_MS;
    const defaultTwin = run.mode === "shadow" ? "installed" : "steered";
    Object.assign(current, { state, alarms: run.alarms.filter(isUpTo(context)).filter(isRecent).reverse(),
      measure: state.measures.includes(params.measure) ? params.measure : state.measures[0],
      twin: Object.hasOwn(TWIN_TITLES, params.twin) ? params.twin : defaultTwin });
    renderToolbar(run);
    renderLegend(run);
    renderLists(run);
    drawMap();
    showTooltip(...current.hover);
    $("map-charts").hidden = !hasStream(run);
    if (hasStream(run)) await renderMapCharts(context);
  },
});

const hasSignalView = () => shell.views.some((view) => view.name === "signal" && isApplicable(view));
const getStyles = () => [...(current.twin === "difference" ? CHANGE_STYLES : LEVEL_STYLES), NO_VALUE_STYLE];
const describeEdge = (edge) => `${edge.name || edge.id}, ${describeMapHeading(edge)}`;
const getOwn = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);

// In the unit of `MEASURES`, or null. A difference is steered minus installed.
function getEdgeValue(edge, twin = current.twin, measure = current.measure) {
  if (twin === "difference") {
    const [installed, steered] = MAP_TWINS.map((each) => getEdgeValue(edge, each, measure));
    return installed == null ? null : steered - installed;
  }
  const value = current.state.getValue(twin, measure, edge);
  return value != null && measure === "queue" ? value / edge.laneCount : value;
}

function formatEdgeValue(edge, twin = current.twin, measure = current.measure) {
  const value = getEdgeValue(edge, twin, measure);
  if (twin === "difference") return `${value > 0 ? "+" : ""}${formatNumber(value)}`;
  return `${value != null && current.state.getValue(twin, measure, edge) === current.state.maxValue ? "≥ " : ""}${formatNumber(value)}`;
}

function getStyleIndex(edge) {
  const value = getEdgeValue(edge);
  if (value == null) return LEVEL_STYLES.length;
  const { limits, changeLimits } = MEASURES[current.measure], countReached = (each) => each.filter((limit) => Math.abs(value) >= limit).length;
  return current.twin === "difference" ? changeLimits.length + Math.sign(value) * countReached(changeLimits) : countReached(limits);
}

function getSignalPolicy(id, twin = current.twin === "installed" ? "installed" : "steered") {
  return current.state.policies ? getOwn(current.state.policies[twin], id) ?? "fixed" : "unknown";
}

function drawMap() {
  const { controllers, faulty_controllers, faulty_detectors } = current.state;
  const faultyIds = new Set(faulty_controllers), alarmIds = new Set(current.alarms.map((alarm) => alarm.signal));
  current.canvas.setScene(current.geometry, { styles: getStyles(), getStyleIndex, faultyEdges: new Set(faulty_detectors.map(([, edge]) => edge)),
    getSignal: (id) => ({ name: getSignalName(id), policy: getSignalPolicy(id), hasAlarm: alarmIds.has(id),
      health: faultyIds.has(id) ? "faulty" : Object.hasOwn(controllers, id) ? "healthy" : "unmonitored" }) });
}

function renderToolbar(run) {
  const { state, measure, twin } = current;
  const renderSwitch = (id, parameter, options) => updateChildren(id, options.map(([value, title]) =>
    Object.assign(createButton(title, () => navigate({ [parameter]: value }, { replace: true })), { ariaPressed: value === current[parameter] })));
  renderSwitch("map-measures", "measure", state.measures.map((name) => [name, MEASURES[name].title]));
  renderSwitch("map-twins", "twin", measure ? Object.entries(TWIN_TITLES) : []);
  const isMirror = hasStream(run) && twin === (isSteeringStreet(run) ? "steered" : "installed");
  const timings = twin === "difference" ? "steered minus installed" : `${twin} timings${isMirror ? " (as on the street)" : ""}`;
  updateChildren("map-title", measure ? [`Simulated ${measure}, ${timings} `, createElement("span", {}, state.captions[measure])] : "Network");
  Object.assign($("map-notice"), { textContent: state.notice ?? "", hidden: !state.notice });
}

function renderLegend(run) {
  const { state, measure, twin } = current;
  const createEntry = (text, d, attributes) => createElement("span", {},
    createSvgElement("svg", { viewBox: "-1.6 -1.6 3.2 3.2", "aria-hidden": true }, createSvgElement("path", { d, ...attributes })), text);
  const createOutline = (text, symbol, stroke) => createEntry(text, MAP_SYMBOLS[symbol], { stroke, fill: "none", "stroke-width": 0.4 });
  const { limits = [], changeLimits: [small, large] = [], unit } = MEASURES[measure] ?? {};
  const levels = twin === "difference" ? [`${large}+ less`, `${small}+ less`, "similar", `${small}+ more`, `${large}+ more`]
    : [`< ${limits[0]}`, ...limits.map((limit) => `${limit}+`)];
  updateChildren("map-legend",
    measure && createElement("div", {}, createElement("b", {}, unit), [...levels, ...(hasStream(run) ? [] : ["not measured"])].map((text, index) =>
      createEntry(text, "M-2 0H2", { stroke: getStyles()[index].color, "stroke-width": getStyles()[index].width / 3.5 }))),
    createElement("div", {},
      Object.entries(state.policies ? POLICY_TITLES : { unknown: "Signal" }).map(([policy, title]) =>
        createEntry(title, MAP_SYMBOLS[policy], { fill: MAP_COLORS.unmonitored })),
      Object.keys(state.controllers).length > 0 && [createEntry("Controller OK", MAP_SYMBOLS.fixed, { fill: MAP_COLORS.healthy }),
        createOutline("Controller fault", "ring", MAP_COLORS.faulty)],
      hasStream(run) && [createOutline("Faulty detector", "detector", MAP_COLORS.detector), createOutline("Alarm", "ring", MAP_COLORS.alarm)]));
}

function renderLists(run) {
  const { state, measure, twin, geometry, alarms } = current;
  const createList = (id, title, rows, placeholder) => createElement("article", { id, key: id }, createElement("h2", {}, title), rows.length
    ? createElement("ul", {}, rows.map((cells) => createElement("li", {}, cells.map((cell) => createElement("span", {}, cell)))))
    : createElement("p", { className: "note" }, placeholder));
  const createEdgeButton = (edge, text) => (edge ? createButton(text, () => {
    current.canvas.camera.centerOn(edge.points.at(-1), FOCUS_SCALE);
    $("map").scrollIntoView({ block: "nearest" });
  }) : text);
  const ranked = geometry.edges.map((edge) => [edge, Math.abs(getEdgeValue(edge))]).filter(([, size]) => size)
    .sort((one, other) => other[1] - one[1]).slice(0, MAX_RANKED_EDGES);
  const faults = [...state.faulty_controllers.map((id) => [createSignalLink(id), state.controllers[id]]),
    ...state.faulty_detectors.map(([name, edge, fault]) => [createEdgeButton(geometry.edgeById.get(edge), `Detector ${name}`), fault])];
  updateChildren("map-lists",
    measure && createList("map-ranking", `${twin === "difference" ? "Largest changes" : MEASURES[measure].ranking} (simulated, ${MEASURES[measure].unit})`,
      ranked.map(([edge]) => [createEdgeButton(edge, describeEdge(edge)), formatEdgeValue(edge)]), "None."),
    hasStream(run) && [
      createList("map-faults", "Equipment faults", faults, measure ? "None was known at this time." : "Not stored for this time."),
      createList("map-alarms", "Alarms in the previous 30 minutes", alarms.map((alarm) =>
        [[`${formatTime(alarm.time).slice(11, 16)} `, createAlarmLocation(alarm)].flat(), alarm.detail]), "None."),
    ]);
}

function showTooltip(target, pixel) {
  const tooltip = $("map-tooltip");
  current.hover = [target, pixel];
  tooltip.hidden = !target;
  $("map").style.cursor = target?.signal != null && hasSignalView() ? "pointer" : "";
  if (!target) return;
  updateChildren(tooltip, target.edge ? createEdgeTooltip(target.edge) : createSignalTooltip(target.signal));
  const getStart = (position, size, limit) => `${Math.max(0, position + 14 + size > limit ? position - 14 - size : position + 14)}px`;
  Object.assign(tooltip.style, { left: getStart(pixel[0], tooltip.offsetWidth, $("map").clientWidth),
    top: getStart(pixel[1], tooltip.offsetHeight, $("map").clientHeight) });
}

function createEdgeTooltip(edge) {
  const { measures, faulty_detectors } = current.state, twins = Object.keys(TWIN_TITLES);
  const createRow = (tag, cells) => createElement("tr", {}, cells.map((cell) => createElement(tag, {}, cell)));
  return [createElement("b", {}, describeEdge(edge)),
    createElement("p", {}, `${edge.laneCount} ${edge.laneCount > 1 ? "lanes" : "lane"}, ${edge.lengthM} m`),
    measures.length > 0 && createElement("table", {}, createRow("th", ["Simulated", "Installed", "Steered", "Change"]), measures.map((measure) =>
      createRow("td", [`${MEASURES[measure].title}, ${MEASURES[measure].unit}`, ...twins.map((twin) => formatEdgeValue(edge, twin, measure))]))),
    ...faulty_detectors.filter(([, id]) => id === edge.id).map(([name, , fault]) => createElement("p", {}, `Detector ${name}: ${fault}`))];
}

function createSignalTooltip(id) {
  const controller = getOwn(current.state.controllers, id), alarm = current.alarms.find(({ signal }) => signal === id);
  return [createElement("b", {}, getSignalName(id)), createDefinitionList([
    ...MAP_TWINS.map((twin) => current.state.policies && [TWIN_TITLES[twin], POLICY_TITLES[getSignalPolicy(id, twin)]]),
    current.measure && ["Controller", controller ?? "not monitored"], alarm && ["Alarm", alarm.detail]])];
}
