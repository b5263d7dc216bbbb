// Detector fit and faults, rejected readings, and the controllers' reports.

registerView({
  name: "equipment", title: "Equipment", order: 60, applies: hasStream, render: renderEquipment,
  html: `
    <p id="equipment-age" class="callout"></p>
    <div id="equipment-now" class="columns even">
      <article><h2>Measured against simulated counts, over the last hour</h2><div id="counts" class="chart tall"></div></article>
      <div>
        <article><h2>Excluded detectors</h2><div id="faults" class="scroll"></div></article>
        <article><h2>Rejected readings</h2><div id="skipped"></div></article>
        <article><h2>Controllers</h2><div id="controllers" class="scroll"></div></article>
      </div>
    </div>
    <article><h2>Equipment alarms</h2><div id="equipment-alarms" class="scroll high"></div></article>`,
});

const EQUIPMENT_ALARM_KINDS = ["detector", "controller", "feed", "blockage"];

function renderEquipment(context) {
  const { run, isLatest, isLive, daemon } = context, status = (isLatest && run.status) || {};
  const isCurrent = isLive && !daemon?.alerts.some(({ level }) => level === "danger");
  $("equipment-now").hidden = !isLatest;
  updateChildren("equipment-age", !isLatest ? "The log keeps only the latest state of the equipment. For an earlier time, it has the alarms."
    : !isCurrent && `This is the last known state, from the readings up to ${formatTime(run.last_time)}. It may have changed since.`);
  const alarms = run.alarms.filter(isUpTo(context)).filter(({ kind }) => EQUIPMENT_ALARM_KINDS.includes(kind));
  renderTable("equipment-alarms", alarms.toReversed(), { Time: (a) => createTime(a.time), Location: createAlarmLocation, Detail: (a) => a.detail },
    "No equipment alarms in this period.");
  if (!isLatest) return;
  drawCounts(run);
  const renderPairs = (id, values, first, second, placeholder) =>
    renderTable(id, values, { [first]: (row) => row[0], [second]: (row) => row[1] }, placeholder);
  const contradictions = (status.contradictory_detectors ?? []).map(([one, other]) => [one, `contradicts ${other}; their mean is used`]);
  renderPairs("faults", [...Object.entries(status.faulty_detectors ?? {}), ...contradictions], "Detector", "Fault",
    !run.last_time ? "No readings have arrived." : isCurrent ? "No detector is faulty." : "No detector was faulty at the last reading.");
  renderPairs("skipped", Object.entries(status.rejected ?? {}), "Reason", "Count", "No reading was rejected.");
  renderPairs("controllers", Object.entries(status.controllers ?? {}).map(([signal, report]) => [createSignalLink(signal), report]),
    "Signal", "Reports", "This run commands no controllers.");
}

function drawCounts(run) {
  const counts = run.status?.counts ?? [];
  if (!counts.length) return showPlaceholder("counts", "No counts have been compared with the mirror in this run.");
  const maximum = 1.08 * counts.reduce((top, [, street, mirror]) => Math.max(top, street, mirror), 50);
  const computeGeh = (street, mirror) => Math.sqrt((2 * (street - mirror) ** 2) / (street + mirror || 1));
  const getGehBoundary = (sign) => Array.from({ length: 61 },
    (_, i) => (maximum * i) / 60).map((c) => [c, Math.max(0, c + 6.25 + sign * Math.sqrt(25 * c + 39.0625))]);
  const getPoints = (isGoodFit) => counts.filter(([, s, m]) => computeGeh(s, m) < 5 === isGoodFit).map(([name, s, m]) => [s,
    m, `${name}: ${s} measured, ${m} simulated`]);
  drawChart("counts", [
    createPathTrace("GEH < 5", [[...getGehBoundary(1), ...getGehBoundary(-1).reverse()]], { width: 0 },
      { fill: "toself", fillcolor: "rgba(86,180,233,.18)" }),
    createMarkerTrace("Detector", getPoints(true), { color: BLUE, size: 6, opacity: 0.7 }),
    createMarkerTrace("Detector with a poor fit", getPoints(false), { color: RED, symbol: "x", size: 8 }),
  ], { revision: run.id, xaxis: createAxis("Measured (veh/h)", { range: [0, maximum] }),
    yaxis: createAxis("Simulated (veh/h)", { range: [0, maximum] }) });
}
