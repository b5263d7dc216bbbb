// Loads the map's state at the selected time. docs/schema.md describes the `link_measures` that it decodes.
"use strict";

const MAP_MINUTE_MS = 60e3;
const MAP_TWINS = ["installed", "steered"], MAP_MEASURES = ["queue", "delay"];
const EMPTY_MAP_STATE = { measures: [], getValue: () => null, policies: null, controllers: {}, faulty_controllers: [], faulty_detectors: [] };

// Returns `EMPTY_MAP_STATE`'s fields, with `captions` by measure or, if there are no measures, a `notice`.
async function loadMapState({ run, timeMs }) {
  if (!hasStream(run)) return loadPlanMapState(run);
  if (!timeMs) return { ...EMPTY_MAP_STATE, notice: "The twin has not yet received a full minute of readings." };
  const { minutes, has_minutes } = await fetchJson(`runs/${run.id}/links`, { time: toLocalIso(timeMs) });
  const minute = minutes.findLast(({ time }) => Date.parse(time) <= timeMs);
  if (!minute || timeMs - Date.parse(minute.time) >= MAP_MINUTE_MS) {
    return { ...EMPTY_MAP_STATE, notice: has_minutes
      ? `No link measures for ${formatTime(toLocalIso(timeMs))}: the twin was not running then, or they have expired.`
      : "This run has no link measures: it is from an earlier version, or they have expired." };
  }
  const [values, equipment] = await Promise.all([
    inflateBase64(minute.content).arrayBuffer().then((buffer) => new Uint8Array(buffer)), inflateBase64(minute.equipment).json()]);
  const edgeCount = run.map.edge_names.length, end = formatTime(minute.time).slice(0, 16);
  return { ...equipment, measures: MAP_MEASURES, maxValue: 255, captions: { queue: `minute to ${end}`, delay: `5 minutes to ${end}` },
    getValue: (twin, measure, edge) => values[(2 * MAP_TWINS.indexOf(twin) + MAP_MEASURES.indexOf(measure)) * edgeCount + edge.index] };
}

function inflateBase64(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

async function loadPlanMapState(run) {
  const plan = await fetchJson(`runs/${run.id}/approaches`);
  if (!plan?.approaches.length) return { ...EMPTY_MAP_STATE, policies: plan?.policies, notice: "This run logged no delays by approach." };
  const approaches = new Map(plan.approaches.map((each) => [each.edge, { installed: each.before_s, steered: each.after_s }]));
  return { ...EMPTY_MAP_STATE, measures: ["delay"], policies: plan.policies, captions: { delay: `in the SUMO check of plan ${plan.plan_id}` },
    getValue: (twin, _, edge) => approaches.get(edge.id)?.[twin] ?? null };
}
