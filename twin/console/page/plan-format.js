// Plans and timings as text and as bars.
"use strict";

const formatConfirmations = (plan) => `${plan.controllers_confirmed} of ${plan.controllers_sent} confirmed`;

function formatGain({ simulated_gain: gain, gain_low: low, gain_high: high, simulated_gain_se: error }) {
  if (gain == null) return "not simulated";
  return `${formatPercent(gain)} ${low == null ? `± ${formatPercent(error)}` : `(${formatPercent(low)} to ${formatPercent(high)})`}`;
}

function createPlanBadges(plan) {
  const isPartial = plan.controllers_confirmed < plan.controllers_sent;
  const badge = Object.assign(createBadge(isPartial && plan.status === "applied" ? "sent" : plan.status),
    { title: shell.run.status_meanings[plan.status] ?? "" });
  return createElement("span", { className: "badges" }, badge,
    !!plan.controllers_sent && createElement("span", { className: `pill ${isPartial ? "danger" : "good"}` }, formatConfirmations(plan)));
}

const isFreeTiming = (timing) => (timing.rings ? !timing.rings.is_coordinated : timing.actuation?.coordinated === false);
const formatCycle = (timing) => (isFreeTiming(timing) ? "free" : `cycle ${(timing.rings ?? timing).cycle_s} s, offset ${(timing.rings ?? timing).offset_s} s`);

function formatTiming(timing) {
  const splits = timing.rings?.splits_s.map(([phase, seconds]) => `φ${phase} ${seconds}`) ?? timing.splits_s;
  return `${formatCycle(timing)}, splits ${splits.join(", ")}${timing.policy === "fixed" ? "" : `; ${timing.policy}`}`;
}

// Each ring's segments, with their starts. Stages are one ring. Rings run side by side, and wait for each other at barriers.
function layOutRings(timing) {
  const splits = new Map(timing.rings?.splits_s ?? timing.splits_s.map((seconds, index) => [index + 1, seconds]));
  const rings = [];
  let barrierS = 0;
  for (const group of timing.rings?.sequence ?? [[[...splits.keys()]]]) {
    barrierS = Math.max(barrierS, ...group.map((numbers, row) => numbers.reduce((startS, number) => {
      (rings[row] ??= []).push({ number, startS, splitS: splits.get(number) });
      return startS + splits.get(number);
    }, barrierS)));
  }
  return { rings: rings.filter(Boolean), lengthS: barrierS };
}

// Bars with the same `spanS` have the same scale.
function createTimingBars(timing, spanS = layOutRings(timing).lengthS) {
  const createSegment = ({ number, startS, splitS }) => createElement("span", {
    className: `split split-${(number - 1) % 4}`, style: `left: ${(100 * startS) / spanS}%; width: ${(100 * splitS) / spanS}%`,
    title: `${timing.rings ? "Phase" : "Stage"} ${number}: ${splitS} s`,
  }, timing.rings ? `φ${number} ${formatNumber(splitS)}` : formatNumber(splitS));
  return createElement("div", { className: "rings" },
    layOutRings(timing).rings.map((ring) => createElement("div", { className: "ring" }, ring.map(createSegment))));
}
