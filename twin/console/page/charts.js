// Plotly helpers. Charts use the Okabe-Ito palette, and never encode information by colour alone.
"use strict";

const BLUE = "#0072b2", SKY = "#56b4e9", ORANGE = "#e69f00", RED = "#d55e00", GREEN = "#009e73", PURPLE = "#cc79a7", GREY = "#7c8894";

const narrowScreen = matchMedia("(max-width: 640px)"), isNarrow = () => narrowScreen.matches;

// Plotly interprets some HTML in its labels.
const escapeHtml = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const createAxis = (text, overrides = {}) =>
  ({ title: { text, standoff: 8 }, automargin: true, gridcolor: "#e8ecf0", zeroline: false, ...overrides });
const createMarkerTrace = (name, points, marker, overrides = {}) => ({
  name, mode: "markers", cliponaxis: false, marker, hoverinfo: "text", x: points.map((p) => p[0]), y: points.map((p) => p[1]),
  text: points.map((p) => escapeHtml(p[2])), ...overrides,
});
const createPathTrace = (name, paths, line, overrides = {}) => ({
  name, mode: "lines", line, hoverinfo: "skip", x: paths.flatMap((path) => [...path.map((p) => p[0]), null]),
  y: paths.flatMap((path) => [...path.map((p) => p[1]), null]), ...overrides,
});

const truncateLabel = (name, length = 24) =>
  escapeHtml(name.length > length ? `${name.slice(0, length / 2 - 1)}…${name.slice(1 - length / 2)}` : name);
const createCategoryAxis = (names, overrides = {}) =>
  ({ tickvals: names.map((_, i) => i), ticktext: names, automargin: true, showgrid: false, zeroline: false,
    range: [names.length - 0.4, -0.6], ...overrides });

// The user's zoom is kept until `layout.revision` changes.
function drawChart(id, traces, layout) {
  $(id).querySelector(".empty")?.remove();
  const base = {
    margin: { l: 10, r: 10, t: 10, b: 10 }, font: { family: "system-ui, sans-serif", size: 12, color: "#33414e" },
    legend: { orientation: "h", bgcolor: "#0000", x: 0, y: 1.01, yanchor: "bottom", traceorder: "normal" }, showlegend: true, uirevision: layout.revision,
  };
  return Plotly.react(id, traces.filter((trace) => trace.x.length), { ...base, ...layout }, { displayModeBar: false, responsive: true });
}
