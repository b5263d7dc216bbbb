// The geometry of a run's map: edges with their lateral normals, signals, and the anchors of street names.
"use strict";

// Coordinates are metres, with y pointing south as on a canvas. `index` is an edge's index in the link measures.
function buildMapGeometry(map) {
  const side = map.is_left_hand ? -1 : 1;
  const edges = (map.edge_names ?? Object.keys(map.edges).map((id) => [id, ""])).map(([id, name], index) => {
    const [shape, laneCount, lengthM] = map.edges[id], points = shape.map(([x, y]) => [x, -y]);
    const normals = points.map((_, i) => {
      const [fromX, fromY] = points[Math.max(0, i - 1)], [toX, toY] = points[Math.min(points.length - 1, i + 1)];
      const length = Math.hypot(toX - fromX, toY - fromY) || 1;
      return [(side * (fromY - toY)) / length, (side * (toX - fromX)) / length];
    });
    return { id, name, index, points, normals, lengthM, laneCount: Math.max(1, laneCount), bounds: computeMapBounds(points) };
  }).filter((edge) => edge.points.length > 1);
  const signals = Object.entries(map.signals).map(([id, [x, y]]) => ({ id, point: [x, -y] }));
  return { edges, signals, streets: findMapStreets(edges), edgeById: new Map(edges.map((edge) => [edge.id, edge])),
    bounds: computeMapBounds(edges.length ? edges.flatMap((edge) => edge.points) : [[0, 0]]) };
}

// Returns [minX, minY, maxX, maxY].
const computeMapBounds = (points) => points.reduce(([minX, minY, maxX, maxY], [x, y]) =>
  [Math.min(minX, x), Math.min(minY, y), Math.max(maxX, x), Math.max(maxY, y)], [Infinity, Infinity, -Infinity, -Infinity]);

// The named streets, most lane-metres first. Each anchor is the middle of a straight segment, longest first.
function findMapStreets(edges) {
  return [...Map.groupBy(edges.filter((edge) => edge.name), (edge) => edge.name)].map(([name, parts]) => {
    const [minX, minY, maxX, maxY] = computeMapBounds(parts.flatMap((edge) => edge.points));
    const anchors = parts.flatMap(({ points }) => points.slice(1).map(([x, y], i) => {
      const [dx, dy] = [x - points[i][0], y - points[i][1]];
      return { point: [x - dx / 2, y - dy / 2], angle: Math.atan(dy / dx) || 0, lengthM: Math.hypot(dx, dy) };
    })).sort((one, other) => other.lengthM - one.lengthM);
    return { name, anchors, extentM: Math.hypot(maxX - minX, maxY - minY),
      laneMetres: parts.reduce((total, edge) => total + edge.lengthM * edge.laneCount, 0) };
  }).sort((one, other) => other.laneMetres - one.laneMetres);
}

function computeSegmentDistance([x, y], [fromX, fromY], [toX, toY]) {
  const dx = toX - fromX, dy = toY - fromY;
  const fraction = Math.min(1, Math.max(0, ((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1)));
  return Math.hypot(x - fromX - fraction * dx, y - fromY - fraction * dy);
}

const describeMapHeading = ({ points }) => {
  const [dx, dy] = [0, 1].map((axis) => points.at(-1)[axis] - points.at(-2)[axis]);
  return Math.abs(dx) > Math.abs(dy) ? (dx > 0 ? "eastbound" : "westbound") : dy > 0 ? "southbound" : "northbound";
};
