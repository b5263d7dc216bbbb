// Components of the signal, transitions, schedule, evaluation and measurement views.
"use strict";

const RESULT_ROW_LIMIT = 50;
const resultCollator = new Intl.Collator("en", { numeric: true });

const createLevelBadge = (level) => createElement("span", { className: `level level-${level}` }, level);
const createSourceBadge = (source) => createElement("span", { className: `pill source-${source}` }, source);
const createResultFigure = (label, value, detail) => createElement("div", {},
  createElement("span", {}, label), createElement("b", {}, value), detail && createElement("span", {}, detail));
const createResultNote = (...text) => createElement("p", { className: "note" }, ...text);

// `before` is undefined if there is nothing to compare with.
function createValueChange(before, after, format = (value) => String(value ?? "–")) {
  if (before === undefined || JSON.stringify(before) === JSON.stringify(after)) return format(after);
  return createElement("span", { className: "value-change" },
    createElement("span", { className: "value-before" }, format(before), " → "), createElement("strong", {}, format(after)));
}

// Whether `text` contains every word of `query`, ignoring case and accents.
function matchesSearch(text, query = "") {
  const normalize = (value) => value.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  return normalize(query).split(/\s+/).every((word) => normalize(text).includes(word));
}

const matchesSignalSearch = (signal, query) => !query || matchesSearch(`${getSignalName(signal)} ${signal}`, query);

// The input's text is the URL parameter `search`.
function bindSearchInput(id, params) {
  $(id).oninput ??= () => navigate({ search: $(id).value }, { replace: true });
  if (document.activeElement !== $(id)) $(id).value = params.search ?? "";
}

// Like `renderTable`, but with `RESULT_ROW_LIMIT` rows until the URL parameter `all` names the table.
function renderLimitedTable(id, rows, columns, placeholder) {
  const shown = shell.route.params.all === id ? rows : rows.slice(0, RESULT_ROW_LIMIT), container = createElement("div");
  renderTable(container, shown, columns, placeholder);
  updateChildren(id, [...container.childNodes], shown.length < rows.length &&
    createResultNote(`The first ${shown.length} of ${formatNumber(rows.length)} rows. `, createLink("Show all", { all: id })));
}

// Gives each row of an evaluation's table `name` its row `before`. `keys` are the fields that identify a row.
function pairResultRows({ before, after }, name, keys, isIncluded = () => true) {
  const getKey = (row) => JSON.stringify(keys.map((key) => row[key]));
  const listRows = (tables) => Object.values(tables?.[name] ?? []).filter(isIncluded);
  const earlier = new Map(listRows(before).map((row) => [getKey(row), row]));
  return listRows(after).map((row) => ({ ...row, id: getKey(row), before: earlier.get(getKey(row)) }));
}

// The columns of `renderTable` for the measures that `rows` have.
function createMeasureColumns(rows) {
  const createColumn = (field, digits) => (row) =>
    createValueChange(row.before?.[field], row[field], (value) => value?.toFixed(digits) ?? "–");
  const columns = [
    ["level_of_service", "LOS", (row) => createValueChange(row.before?.level_of_service, row.level_of_service, createLevelBadge)],
    ["delay_s", "Delay (s/veh)", (row) => createElement("span", {}, createColumn("delay_s", 1)(row),
      row.delay_s_ci95 != null && createElement("small", {}, ` ±\u00a0${row.delay_s_ci95.toFixed(1)}`))],
    ["flow_vph", "Flow (veh/h)", (row) => row.flow_vph?.toFixed(0)],
    ["volume_to_capacity", "v/c", createColumn("volume_to_capacity", 2)],
    ["queue_95_m", "95% queue (m)", (row) => createElement("span", {}, createColumn("queue_95_m", 0)(row), " ", row.queue_to_storage > 1 &&
      createElement("span", { className: "pill danger", title: `Storage: ${row.storage_m} m` }, "spills back"))],
    ["stops", "Stops", createColumn("stops", 2)],
  ];
  return Object.fromEntries(columns.filter(([field]) => rows.some((row) => row[field] != null)).map(([, ...column]) => column));
}

// The query of the loaded period. The latest period has no end, since events continue while the feed is stopped.
const getPeriodQuery = ({ period }) => ({ since: period.since, until: period.is_latest ? null : period.until });

const createTransitionTarget = (row) => (row.plan_id ? createLink(`Plan ${row.plan_id}`, { view: "plans", plan: row.plan_id })
  : row.is_installed ? "Installed plan" : "No plan of this log");
const describeTransitionPlace = (row) => (row.place === "street" ? "street (reported)" : "twin (simulated)");

const TRANSITION_TIMING_COLUMNS = {
  "Cycle (s)": (row) => (row.runs_free ? "free" : createValueChange(row.from_cycle_s, row.to_cycle_s)),
  "Offset (s)": (row) => (row.runs_free ? null : createValueChange(row.from_offset_s, row.to_offset_s)),
  "Transition cycles (s)": (row) => (row.cycle_lengths_s.length ? `${row.cycle_lengths_s.join(", ")} (${row.method})` : "none"),
  "In step at": (row) => `${row.in_step_at.slice(11, 19)}${row.is_predicted ? " (predicted)" : ""}`,
};
