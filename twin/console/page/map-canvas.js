// Draws the map on a canvas, and finds what is under the pointer.
"use strict";

const MAP_COLORS = { background: "#101b27", signalLabel: "#f1f5f9", streetLabel: "#bfccda", detector: "#ffffff", alarm: "#e6a8ff",
  healthy: "#3ddc97", faulty: "#ff4d4d", unmonitored: "#dbe4ee" };

// SVG paths with a radius of about 1, which the legend shares. "unknown" is for a time without stored policies.
const MAP_SYMBOLS = {
  fixed: "M-.85-.85h1.7v1.7h-1.7z", actuated: "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0", adaptive: "M0-1.3L1.3 0L0 1.3L-1.3 0z",
  unknown: "M-.7 0a.7 .7 0 1 0 1.4 0a.7 .7 0 1 0-1.4 0", detector: "M-1-1L1 1M-1 1L1-1", ring: "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0",
};

class MapCanvas {
  static SIGNAL_LABEL_AREA_PX2 = 14000; // Signals are named once each visible one has this much of the canvas.
  static HIT_DISTANCE_PX = 9;

  #geometry = null;
  #scene = null;
  #visible = { edges: [], signals: [], detectors: [] };
  #frameRequest = 0;
  #symbols = Object.fromEntries(Object.entries(MAP_SYMBOLS).map(([name, path]) => [name, new Path2D(path)]));

  // `onHover` and `onSelect` receive the result of `findTarget` and the pixel.
  constructor(canvas, { onHover, onSelect }) {
    this.canvas = canvas;
    this.camera = new MapCamera(canvas, {
      onChange: () => {
        onHover(null);
        this.#frameRequest ||= requestAnimationFrame(() => this.drawScene());
      },
      onHover: (pixel) => onHover(pixel && this.findTarget(pixel), pixel),
      onSelect: (pixel) => onSelect(this.findTarget(pixel), pixel),
    });
    new ResizeObserver(() => this.drawScene()).observe(canvas);
  }

  // `scene` is { styles: [{ color, width }], getStyleIndex(edge), getSignal(id): { name, policy, health, hasAlarm }, faultyEdges }.
  setScene(geometry, scene) {
    if (geometry !== this.#geometry) this.camera.fitBounds(geometry.bounds);
    [this.#geometry, this.#scene] = [geometry, scene];
    this.drawScene();
  }

  drawScene() {
    cancelAnimationFrame(this.#frameRequest);
    this.#frameRequest = 0;
    const { canvas, camera } = this, { clientWidth: width, clientHeight: height } = canvas;
    if (!this.#scene || !width) return;
    Object.assign(camera, { width, height });
    for (const [name, size] of Object.entries({ width, height })) {
      if (canvas[name] !== Math.round(size * devicePixelRatio)) canvas[name] = Math.round(size * devicePixelRatio);
    }
    const context = canvas.getContext("2d");
    context.reset();
    Object.assign(context, { lineJoin: "round", lineCap: "round" }).scale(devicePixelRatio, devicePixelRatio);
    const project = camera.createProjection(), symbolScale = Math.min(1.5, Math.max(0.6, 1.7 * Math.sqrt(camera.scale)));
    this.#visible = this.#projectVisible(project, symbolScale);
    this.#drawEdges(context, symbolScale);
    const { signals, detectors } = this.#visible, radiusPx = 2 + 4.5 * symbolScale;
    for (const { pixel, policy, health, hasAlarm } of signals) {
      if (hasAlarm) this.#drawSymbol(context, "ring", pixel, radiusPx + 9, null, MAP_COLORS.alarm, 2);
      if (health === "faulty") this.#drawSymbol(context, "ring", pixel, radiusPx + 5, null, MAP_COLORS.faulty, 2);
      this.#drawSymbol(context, policy, pixel, radiusPx, MAP_COLORS[health], MAP_COLORS.background, 1.5);
    }
    for (const { pixel } of detectors) {
      this.#drawSymbol(context, "detector", pixel, 4, null, MAP_COLORS.background, 5.5);
      this.#drawSymbol(context, "detector", pixel, 4, null, MAP_COLORS.detector, 2);
    }
    const labels = new MapLabels(context, width, height);
    for (const { pixel } of [...signals, ...detectors]) labels.reserveBox(pixel, 2 * radiusPx, 2 * radiusPx);
    if (signals.length * MapCanvas.SIGNAL_LABEL_AREA_PX2 <= width * height) labels.drawSignalNames(signals, radiusPx);
    labels.drawStreetNames(this.#geometry.streets, project, camera.scale);
    canvas.ariaDescription = `Labels in view: ${labels.texts.join("; ")}`;
  }

  // Returns { signal: id }, { edge } or null. A symbol takes precedence over a road.
  findTarget(pixel) {
    const findNearest = (items, getDistance) => items.reduce((best, item) => {
      const distance = getDistance(item);
      return distance < best.distance ? { item, distance } : best;
    }, { distance: MapCanvas.HIT_DISTANCE_PX }).item;
    const { edges, signals, detectors } = this.#visible;
    const target = findNearest([...signals, ...detectors], (item) => Math.hypot(item.pixel[0] - pixel[0], item.pixel[1] - pixel[1]))
      ?? findNearest(edges, ({ path }) => Math.min(...path.slice(1).map((to, i) => computeSegmentDistance(pixel, path[i], to))));
    return target ? (target.edge ? { edge: target.edge } : { signal: target.id }) : null;
  }

  // Each edge is shifted to its driving side, so that opposite directions do not overlap.
  #projectVisible(project, symbolScale) {
    const { width, height } = this.camera, offsetPx = 2.4 * symbolScale;
    const isVisible = (min, max = min) => max[0] >= 0 && max[1] >= 0 && min[0] <= width && min[1] <= height;
    const edges = this.#geometry.edges.filter(({ bounds }) => isVisible(project(bounds), project(bounds.slice(2)))).map((edge) => ({
      edge, path: edge.points.map((point, i) => project(point).map((value, axis) => value + offsetPx * edge.normals[i][axis])),
    }));
    const signals = this.#geometry.signals.map(({ id, point }) => ({ id, pixel: project(point) }))
      .filter(({ pixel }) => isVisible(pixel)).map((signal) => ({ ...signal, ...this.#scene.getSignal(signal.id) }));
    const detectors = edges.filter(({ edge }) => this.#scene.faultyEdges.has(edge.id)).map(({ edge, path }) => {
      const [from, to] = path.slice(-2), setback = (8 + 8 * symbolScale) / (Math.hypot(to[0] - from[0], to[1] - from[1]) || 1);
      return { edge, pixel: to.map((value, axis) => value + setback * (from[axis] - value)) };
    });
    return { edges, signals, detectors };
  }

  #drawEdges(context, symbolScale) {
    const { styles, getStyleIndex } = this.#scene, groups = Map.groupBy(this.#visible.edges, ({ edge }) => getStyleIndex(edge));
    for (const [index, edges] of [...groups].sort(([one], [other]) => styles[one].width - styles[other].width)) {
      Object.assign(context, { strokeStyle: styles[index].color, lineWidth: styles[index].width * symbolScale });
      for (const { path } of edges) {
        context.beginPath();
        for (const [x, y] of path) context.lineTo(x, y);
        context.stroke();
      }
    }
  }

  #drawSymbol(context, name, pixel, radiusPx, fill, stroke, lineWidthPx) {
    context.save();
    context.transform(radiusPx, 0, 0, radiusPx, ...pixel);
    Object.assign(context, { strokeStyle: stroke, lineWidth: lineWidthPx / radiusPx, fillStyle: fill ?? "transparent" });
    context.fill(this.#symbols[name]);
    context.stroke(this.#symbols[name]);
    context.restore();
  }
}
