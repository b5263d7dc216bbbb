// Draws the map's labels. A label that would overlap an earlier one or a symbol is skipped, so zooming in shows more.
"use strict";

class MapLabels {
  static CELL_PX = 6;
  static MAX_CHARACTERS = 34;
  static STREET_SPACING_PX = 420;

  texts = [];
  #occupiedCells = new Set();

  constructor(context, width, height) {
    Object.assign(this, { context, width, height });
    Object.assign(context, { textAlign: "center", textBaseline: "middle", lineWidth: 3.5, strokeStyle: MAP_COLORS.background });
  }

  reserveBox(point, width, height) {
    for (const cell of this.#getCells(point, width, height, 0) ?? []) this.#occupiedCells.add(cell);
  }

  // `signals` have a `name` and a `pixel`.
  drawSignalNames(signals, radiusPx) {
    Object.assign(this.context, { font: "600 12px system-ui, sans-serif", fillStyle: MAP_COLORS.signalLabel });
    for (const { name, pixel: [x, y] } of signals) {
      const label = this.#measureLabel(name), dx = label.width / 2 + radiusPx + 6, dy = radiusPx + 13;
      [[dx, -dy], [-dx, -dy], [dx, dy], [-dx, dy], [0, -dy - 4], [0, dy + 4]].some((shift) => this.#tryDrawLabel(label, [x + shift[0], y + shift[1]], 0));
    }
  }

  // A street is named only at a `scale` at which it is longer than its label.
  drawStreetNames(streets, project, scale) {
    Object.assign(this.context, { font: "11px system-ui, sans-serif", fillStyle: MAP_COLORS.streetLabel });
    for (const { name, anchors, extentM } of streets) {
      const label = this.#measureLabel(name), drawn = [];
      for (const { point, angle } of extentM * scale > 1.3 * label.width ? anchors : []) {
        const [x, y] = project(point), pixel = [x + 13 * Math.sin(angle), y - 13 * Math.cos(angle)];
        const isRepeat = drawn.some((other) => Math.hypot(other[0] - x, other[1] - y) < MapLabels.STREET_SPACING_PX);
        if (!isRepeat && this.#tryDrawLabel(label, pixel, angle)) drawn.push(pixel);
      }
    }
  }

  #measureLabel(name) {
    const characters = [...name], limit = MapLabels.MAX_CHARACTERS;
    const shorten = (part) => ([...part].length > limit / 2 ? `${[...part].slice(0, limit / 2 - 1).join("")}…` : part);
    const text = characters.length <= limit ? name
      : name.includes(" & ") ? name.split(" & ").map(shorten).join(" & ") : `${characters.slice(0, limit - 1).join("")}…`;
    return { text, width: this.context.measureText(text).width };
  }

  #tryDrawLabel({ text, width }, pixel, angle) {
    const cells = this.#getCells(pixel, width + 4, 12, angle), { context } = this;
    if (!cells || cells.some((cell) => this.#occupiedCells.has(cell))) return false;
    for (const cell of cells) this.#occupiedCells.add(cell);
    context.save();
    context.translate(...pixel);
    context.rotate(angle);
    context.strokeText(text, 0, 0);
    context.fillText(text, 0, 0);
    context.restore();
    this.texts.push(text);
    return true;
  }

  // The grid cells under a rotated box, or null if part of it is outside the canvas.
  #getCells([x, y], width, height, angle) {
    const size = MapLabels.CELL_PX, cos = Math.cos(angle), sin = Math.sin(angle), cells = [];
    for (let along = -width / 2; along <= width / 2; along += size / 2) {
      for (let across = -height / 2; across <= height / 2; across += size) {
        const cellX = x + along * cos - across * sin, cellY = y + along * sin + across * cos;
        if (cellX < 0 || cellY < 0 || cellX > this.width || cellY > this.height) return null;
        cells.push(Math.floor(cellY / size) * 4096 + Math.floor(cellX / size));
      }
    }
    return cells;
  }
}
