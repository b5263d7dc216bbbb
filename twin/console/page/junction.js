// Schematic drawings of a signal's movements. Bearings are in degrees clockwise from north, which is up.
"use strict";

const junctionDrawing = (() => {
  const getTurnAngle = (from, to) => ((to - from + 540) % 360) - 180;
  const getDistance = (one, other) => Math.abs(getTurnAngle(one, other));

  // The point `forward` along `bearing` and `right` of that line, from `origin`.
  function getPoint(bearing, forward, right = 0, origin = [0, 0]) {
    const sine = Math.sin((bearing * Math.PI) / 180), cosine = Math.cos((bearing * Math.PI) / 180);
    return [origin[0] + forward * sine + right * cosine, origin[1] - forward * cosine + right * sine].map((value) => +value.toFixed(1));
  }

  const createPath = (className, d, attributes = {}) => createSvgElement("path", { class: className, d, ...attributes });
  const createText = (className, [x, y], text) => createSvgElement("text", { class: className, x, y }, text);
  const createCanvas = (radius, label, ...children) => createSvgElement("svg",
    { class: "junction", viewBox: `${-radius} ${-radius} ${2 * radius} ${2 * radius}`, role: "img", "aria-label": label }, ...children);
  const createArrow = (className, title, d, end, bearing, size) => createSvgElement("g", { class: `junction-arrow ${className}` },
    createSvgElement("title", {}, title), createPath("stem", d),
    createPath("head", `M${getPoint(bearing, size, 0, end)}L${getPoint(bearing, -1, size * 0.6, end)}L${getPoint(bearing, -1, -size * 0.6, end)}Z`));

  // An exit near another leg shares it, since the two sides of a divided road often diverge.
  function listLegs({ movements }) {
    const legs = [], candidates = [...movements.map((each) => [(each.entry + 180) % 360, 15]), ...movements.map((each) => [each.exit, 45])];
    for (const [bearing, minAngle] of candidates) if (legs.every((leg) => getDistance(leg, bearing) > minAngle)) legs.push(bearing);
    return legs;
  }

  const createRoads = (layout, length, width) => createPath("junction-road",
    listLegs(layout).map((leg, index, legs) => `M${getPoint(leg, length)}L0,0L${getPoint(legs.at(index - 1), length)}`).join(""), { "stroke-width": width });

  function createCrossing(layout, name, distance, halfWidth, className) {
    if (!Object.hasOwn(layout.crossings, name)) return null;
    const [leg] = listLegs(layout).sort((one, other) => getDistance(one, layout.crossings[name]) - getDistance(other, layout.crossings[name]));
    return createPath(className, `M${getPoint(leg, distance, -halfWidth)}L${getPoint(leg, distance, halfWidth)}`);
  }

  // Each direction's movements, from the centre line to the kerb.
  function groupApproaches(layout) {
    const order = layout.is_left_hand ? "URTL" : "ULTR";
    const sorted = layout.movements.toSorted((one, other) => order.indexOf(one.turn[0]) - order.indexOf(other.turn[0]));
    return Map.groupBy(sorted, (movement) => movement.approach.slice(0, 2));
  }

  function createLaneArrow(movement, lateral, side, level) {
    const { entry, turn } = movement, corner = getPoint(entry, -78, lateral), start = getPoint(entry, -116, lateral);
    const angle = Math.max(-55, Math.min(55, getTurnAngle(entry, movement.exit))), isUTurn = turn[0] === "U";
    const end = isUTurn ? getPoint(entry, -88, lateral - 6 * side) : getPoint(entry + angle, 4, 0, corner);
    const d = isUTurn ? `M${start}L${corner}L${getPoint(entry, -78, lateral - 6 * side)}L${end}`
      : `M${start}L${getPoint(entry, -86, lateral)}Q${corner} ${end}`;
    return createArrow(`level-${level ?? "none"}`, `${movement.name} ${movement.street}${level ? `: LOS ${level}` : ""}`,
      d, end, entry + (isUTurn ? 180 : angle), 7);
  }

  // `getLevel(movement)` is its level of service, if it has one.
  function drawMovements(layout, getLevel) {
    const side = layout.is_left_hand ? -1 : 1;
    const approaches = [...groupApproaches(layout)].flatMap(([direction, movements]) => {
      const { entry } = movements[0], getLateral = (index) => side * (5 + ((index + 0.5) * 42) / movements.length);
      return [
        createPath("junction-marking", `M${getPoint(entry, -138)}L${getPoint(entry, -64)}L${getPoint(entry, -64, 49 * side)}`),
        createText("junction-direction", getPoint(entry, -154, 25 * side), direction),
        ...movements.flatMap((each, index) => [createLaneArrow(each, getLateral(index), side, getLevel(each)),
          createText("junction-turn", getPoint(each.entry, -127, getLateral(index)), each.turn)]),
      ];
    });
    return createCanvas(170, `Movements: ${layout.movements.map((each) => each.name).join(", ")}`, createRoads(layout, 138, 102),
      Object.keys(layout.crossings).map((name) => createCrossing(layout, name, 56, 48, "junction-crossing")), approaches,
      createText("junction-north", [146, -152], "↑ N"));
  }

  function drawPhase(layout, phase) {
    const side = layout.is_left_hand ? -1 : 1;
    const arrows = [...groupApproaches(layout).values()].flatMap((movements) => movements.map((movement, index) => {
      const kind = ["protected", "permissive"].find((name) => phase[name].includes(movement.name));
      const { entry, exit } = movement, lateral = side * (2 + ((index + 0.5) * 16) / movements.length);
      const end = getPoint(exit, 30, lateral), isNearTurn = movement.turn[0] === (side > 0 ? "R" : "L");
      const reach = isNearTurn ? 16 : 3;
      const d = `M${getPoint(entry, -46, lateral)}L${getPoint(entry, -28, lateral)}` +
        `C${getPoint(entry, -reach, lateral)} ${getPoint(exit, reach, lateral)} ${end}`;
      return kind && createArrow(kind, `${movement.name}, ${kind}`, d, end, exit, 7);
    }));
    return createCanvas(50, [...phase.protected, ...phase.permissive, ...phase.crossings].join(", "), createRoads(layout, 50, 42),
      phase.crossings.map((name) => createCrossing(layout, name, 42, 20, "junction-crossing walk")), arrows);
  }

  return { drawMovements, drawPhase };
})();
