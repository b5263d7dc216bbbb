// The map's pan and zoom, by mouse, touch and keyboard.
"use strict";

class MapCamera {
  static MAX_SCALE = 8; // Pixels per metre.
  static MARGIN_PX = 28;
  static DRAG_THRESHOLD_PX = 5;
  static KEY_STEP_PX = 80;

  width = 0;
  height = 0;
  #bounds = [0, 0, 1, 1];
  #center = [0, 0];
  #zoom = 1; // Relative to the scale at which `#bounds` fits, so that a resize keeps the same area in view.
  #pointers = new Map();
  #dragDistancePx = 0;

  // `onHover` and `onSelect` receive a point in pixels and the event. The point is null when the pointer leaves.
  constructor(element, { onChange, onHover, onSelect }) {
    this.onChange = onChange;
    const getPoint = (event) => [event.offsetX, event.offsetY];
    element.onpointerdown = (event) => {
      if (event.button) return;
      element.setPointerCapture(event.pointerId);
      if (!this.#pointers.size) this.#dragDistancePx = 0;
      this.#pointers.set(event.pointerId, getPoint(event));
    };
    element.onpointermove = (event) =>
      (this.#pointers.has(event.pointerId) ? this.#dragPointer(event.pointerId, getPoint(event)) : onHover(getPoint(event)));
    element.onpointerup = (event) => {
      const isClick = this.#pointers.size === 1 && this.#dragDistancePx < MapCamera.DRAG_THRESHOLD_PX;
      if (this.#pointers.delete(event.pointerId) && isClick) onSelect(getPoint(event));
    };
    element.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    element.onpointerleave = (event) => event.pointerType === "touch" || onHover(null);
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / (event.deltaMode ? 10 : 300)), getPoint(event));
    }, { passive: false });
    element.onkeydown = (event) => {
      const step = MapCamera.KEY_STEP_PX, zoom = { "+": 2, "=": 2, "-": 0.5 }[event.key];
      const shift = { ArrowLeft: [step, 0], ArrowRight: [-step, 0], ArrowUp: [0, step], ArrowDown: [0, -step] }[event.key];
      if ((!zoom && !shift) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      if (zoom) this.zoomBy(zoom);
      else this.panBy(...shift);
    };
  }

  get scale() {
    const [minX, minY, maxX, maxY] = this.#bounds, getSpan = (size) => Math.max(1, size - 2 * MapCamera.MARGIN_PX);
    return this.#zoom * Math.min(getSpan(this.width) / (maxX - minX || 1), getSpan(this.height) / (maxY - minY || 1));
  }

  // Returns a function from metres to pixels.
  createProjection() {
    const { scale } = this, left = this.width / 2 - scale * this.#center[0], top = this.height / 2 - scale * this.#center[1];
    return ([x, y]) => [left + scale * x, top + scale * y];
  }

  fitBounds(bounds = this.#bounds) {
    this.#bounds = bounds;
    this.#zoom = 1;
    this.centerOn([(bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2]);
  }

  centerOn(point, minScale = 0) {
    this.#zoom *= Math.max(1, minScale / this.scale);
    this.#center = point.map((value, axis) => Math.min(this.#bounds[axis + 2], Math.max(this.#bounds[axis], value)));
    this.onChange();
  }

  panBy(dx, dy) {
    this.centerOn([this.#center[0] - dx / this.scale, this.#center[1] - dy / this.scale]);
  }

  // The location at the pixel `[x, y]` stays there.
  zoomBy(factor, [x, y] = [this.width / 2, this.height / 2]) {
    const previousZoom = this.#zoom;
    this.#zoom = Math.max(1, this.#zoom * Math.min(factor, MapCamera.MAX_SCALE / this.scale));
    const growth = this.#zoom / previousZoom - 1;
    this.panBy((this.width / 2 - x) * growth, (this.height / 2 - y) * growth);
  }

  #dragPointer(pointerId, point) {
    const previous = this.#pointers.get(pointerId), dx = point[0] - previous[0], dy = point[1] - previous[1];
    const other = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
    this.#pointers.set(pointerId, point);
    this.#dragDistancePx += other ? Infinity : Math.hypot(dx, dy);
    if (!other) return this.panBy(dx, dy);
    const getDistance = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
    this.zoomBy(getDistance(point) / getDistance(previous), other);
  }
}
