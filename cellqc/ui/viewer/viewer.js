// An image with overlays, built on Leaflet. It does not depend on Streamlit, so any component can include it.
// Points are [x, y] in image pixels, from the top left corner. User-supplied text is only ever set as text.
/* global L */
/* exported Viewer, getKeyName, ZOOM_STEP */

const ZOOM_STEP = 1.3;
const MAX_SCALE_BAR_PIXELS = 140;

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// On some keyboard layouts the number row needs Shift, so digits are identified by `event.code`.
function getKeyName(event) {
  return event.key !== "+" && /^Digit\d$/.test(event.code) ? event.code.at(-1) : event.key.toLowerCase();
}

const toLatLng = ([x, y]) => L.latLng(-y, x);
const toPoint = ({ lat, lng }) => [Math.round(lng * 10) / 10, Math.round(-lat * 10) / 10];

// Resolves to null if `url` fails to load, as it does once the server has replaced the image with a newer one.
async function loadImage(url) {
  const image = createElement("img", { src: url, alt: "", draggable: false });
  return image.decode().then(() => image, () => null);
}

// Returns a value from 0.2 to 1. The lower bound keeps the black background of a fluorescence image from turning gray.
function computeMeanIntensity(image) {
  const context = createElement("canvas", { width: 16, height: 16 }).getContext("2d");
  context.drawImage(image, 0, 0, 16, 16);
  const greenValues = context.getImageData(0, 0, 16, 16).data.filter((_, index) => index % 4 === 1);
  return Math.max(0.2, greenValues.reduce((sum, value) => sum + value, 0) / greenValues.length / 255);
}

class Viewer {
  // `options` may hold onClick(point, shape), onLine(start, end) and onStroke(points, radius, tool).
  // With `autoContrast`, a dim image starts with raised contrast.
  constructor(parent, options = {}) {
    Object.assign(this, options);
    this.visibilityOverrides = new Map();
    this.renderedLayers = new Map();
    this.touchPointerIds = new Set();
    this.sceneRequestCount = 0;
    this.viewport = createElement("div", { className: "viewer-viewport", role: "img", ariaLabel: "The picture" });
    this.layerToggles = createElement("span", { className: "viewer-layer-toggles" });
    this.contrastSlider = this.createSlider(0.5, 4);
    this.brightnessSlider = this.createSlider(0.4, 3);
    const toolbar = createElement(
      "div",
      { className: "viewer-toolbar" },
      this.layerToggles,
      createElement("label", {}, "Contrast", this.contrastSlider),
      createElement("label", {}, "Brightness", this.brightnessSlider),
    );
    parent.append(createElement("div", { className: "viewer" }, this.viewport, toolbar));
    this.map = L.map(this.viewport, {
      crs: L.CRS.Simple, center: [0, 0], zoom: 0, minZoom: -12, maxZoom: 4, zoomSnap: 0, zoomDelta: 0.5,
      wheelPxPerZoomLevel: 120, zoomAnimation: false, maxBoundsViscosity: 1, bounceAtZoomLimits: false,
      preferCanvas: true, attributionControl: false, doubleClickZoom: false, boxZoom: false, keyboard: false,
      inertia: false, trackResize: false,
    });
    this.map.createPane("image").style.zIndex = 200;
    this.map.createPane("raster").style.zIndex = 300;
    this.pendingStrokeGroup = L.layerGroup().addTo(this.map);
    this.addControls();
    this.bindPointerEvents();
    this.setTool({ kind: "pan" });
    this.map.on("zoomend", () => this.updateScale());
    // In a dialog or a tab, the viewport gets its size only after it is created.
    new ResizeObserver(() => this.handleResize()).observe(this.viewport);
  }

  // `scene` is { url, width, height, pixelSize, layers }. The zoom is kept while `url` is unchanged.
  // Resolves to true once the scene is rendered, or to false if a later call has superseded it.
  async showScene(scene) {
    const requestNumber = ++this.sceneRequestCount;
    const layers = scene.layers ?? [];
    const isNewImage = scene.url !== this.scene?.url;
    const changedLayers = layers.filter((layer) => isNewImage || this.renderedLayers.get(layer.name)?.json !== JSON.stringify(layer));
    const [image, ...rasters] = await Promise.all(
      [isNewImage && scene.url, ...changedLayers.map((layer) => layer.rasterUrl)].map((url) => url && loadImage(url)),
    );
    if (requestNumber !== this.sceneRequestCount) return false;
    this.scene = { ...scene, layers };
    if (isNewImage) this.setImage(image);
    for (const [name, { group }] of this.renderedLayers) {
      if (layers.some((layer) => layer.name === name && !changedLayers.includes(layer))) continue;
      group.remove();
      this.renderedLayers.delete(name);
    }
    changedLayers.forEach((layer, index) => {
      this.renderedLayers.set(layer.name, { json: JSON.stringify(layer), group: this.buildLayerGroup(layer, rasters[index]) });
    });
    this.renderLayerToggles();
    this.updateScale();
    return true;
  }

  // `tool` is { kind: "pan", "click", "line" or "brush" }. A brush also has a `color`, and a `size` in screen pixels.
  setTool(tool) {
    if (tool.kind !== this.tool?.kind) this.measuringLine?.remove();
    this.tool = tool;
    this.viewport.dataset.tool = tool.kind;
    this.map.dragging[this.isDrawingTool ? "disable" : "enable"]();
    this.brushCursor.style.width = this.brushCursor.style.height = `${tool.size ?? 0}px`;
    if (tool.kind !== "brush") this.brushCursor.hidden = true;
  }

  // `strokes` are those that the server has not rendered yet, each { points, radius, color }.
  setPendingStrokes(strokes) {
    this.pendingStrokeGroup.clearLayers();
    for (const stroke of strokes) this.pendingStrokeGroup.addLayer(this.createStrokeLine(stroke));
  }

  toggleLayer(name) {
    this.visibilityOverrides.set(name, !this.isLayerVisible(name));
    this.renderLayerToggles();
  }

  isLayerVisible(name) {
    return this.visibilityOverrides.get(name) ?? this.scene?.layers.find((layer) => layer.name === name)?.visible ?? false;
  }

  // `shape` is the second argument of onClick, or null to clear the highlight.
  highlightShape(shape) {
    this.highlightedPolygon?.setStyle(this.highlightedPolygon.defaultStyle);
    this.highlightedPolygon = shape && this.renderedLayers.get(shape.layer)?.group.getLayers().find(({ shapeId }) => shapeId === shape.id);
    this.highlightedPolygon?.setStyle({ fillOpacity: 0.5, weight: 3 });
  }

  // Converts image pixels to screen pixels from the viewport's top left corner.
  toViewportPoint(point) {
    const { x, y } = this.map.latLngToContainerPoint(toLatLng(point));
    return [x, y];
  }

  zoomBy(factor) {
    this.map.setZoom(this.map.getZoom() + Math.log2(factor));
  }

  zoomToFit() {
    if (!this.scene || !this.viewport.clientWidth) return;
    const { width, height } = this.scene;
    const zoom = Math.log2(Math.min(this.viewport.clientWidth / width, this.viewport.clientHeight / height));
    Object.assign(this.map.options, { minZoom: zoom, maxZoom: Math.max(3, zoom + 3) });
    this.map.setView(this.bounds.getCenter(), zoom, { animate: false });
  }

  get isDrawingTool() {
    return ["line", "brush"].includes(this.tool.kind);
  }

  // Screen pixels per image pixel.
  get scale() {
    return 2 ** this.map.getZoom();
  }

  get bounds() {
    return L.latLngBounds(toLatLng([0, 0]), toLatLng([this.scene.width, this.scene.height]));
  }

  createSlider(min, max) {
    const slider = createElement("input", { type: "range", min, max, step: 0.05, value: 1 });
    const applyValue = () => {
      this.hasManualLevels = true;
      this.applyLevels();
    };
    slider.addEventListener("input", applyValue);
    slider.addEventListener("dblclick", () => {
      slider.value = 1;
      applyValue();
    });
    return slider;
  }

  // The CSS contrast filter pivots on mid-gray, so the mean intensity is shifted there as the contrast rises.
  applyLevels() {
    const contrast = this.contrastSlider.value;
    const centeringGain = (0.5 / (this.meanIntensity ?? 0.5)) ** Math.min(Math.max(contrast - 1, 0), 1);
    this.map.getPane("image").style.filter = `brightness(${this.brightnessSlider.value * centeringGain}) contrast(${contrast})`;
  }

  addControls() {
    const addControl = (position, element) => Object.assign(L.control({ position }), { onAdd: () => element }).addTo(this.map);
    const fitButton = createElement("a", { href: "#", role: "button", title: "Show the whole picture", ariaLabel: "Show the whole picture" }, "⤢");
    L.DomEvent.on(fitButton, "click", (event) => {
      L.DomEvent.stop(event);
      this.zoomToFit();
    });
    this.map.zoomControl.getContainer().append(fitButton);
    this.legend = createElement("div", { className: "viewer-legend" });
    this.scaleBar = createElement("div", { className: "viewer-scale-bar", hidden: true }, createElement("div"));
    this.brushCursor = createElement("div", { className: "viewer-brush-cursor", hidden: true });
    addControl("bottomleft", this.legend);
    addControl("bottomright", this.scaleBar);
    this.viewport.append(this.brushCursor);
  }

  handleResize() {
    if (!this.viewport.clientWidth) return;
    const [center, zoom] = [this.map.getCenter(), this.map.getZoom()];
    const wasFitted = !this.hasSize || zoom <= this.map.getMinZoom() + 0.01;
    this.hasSize = true;
    this.map.invalidateSize({ pan: false });
    this.zoomToFit();
    if (!wasFitted) this.map.setView(center, zoom, { animate: false });
  }

  setImage(image) {
    this.cancelGesture();
    this.measuringLine?.remove();
    this.imageOverlay?.remove();
    this.imageOverlay = image ? L.imageOverlay(image, this.bounds, { pane: "image" }).addTo(this.map) : null;
    this.meanIntensity = image ? computeMeanIntensity(image) : 0.5;
    if (this.autoContrast && !this.hasManualLevels) this.contrastSlider.value = this.meanIntensity < 0.3 ? 1.8 : 1;
    this.applyLevels();
    this.map.setMaxBounds(null);
    this.zoomToFit();
    this.map.setMaxBounds(this.bounds.pad(0.05));
  }

  buildLayerGroup(layer, raster) {
    const group = L.layerGroup(raster ? [L.imageOverlay(raster, this.bounds, { pane: "raster", zIndex: this.scene.layers.indexOf(layer) })] : []);
    for (const shape of layer.shapes ?? []) {
      const rings = shape.rings.map((ring) => ring.map(toLatLng));
      const weight = shape.weight + (shape.selected ? 2 : 0);
      // The wider dark line underneath keeps the outline visible on a bright image.
      group.addLayer(L.polygon(rings, { color: "#000", opacity: 0.55, weight: weight + 2, fill: false, interactive: false }));
      const defaultStyle = { color: shape.color, weight, fillOpacity: shape.selected ? 0.25 : 0 };
      const polygon = Object.assign(L.polygon(rings, defaultStyle), { defaultStyle, shapeId: shape.id });
      polygon.on("click", () => {
        this.clickedShape = { layer: layer.name, id: shape.id };
      });
      if (shape.tooltip) polygon.bindTooltip(createElement("span", {}, shape.tooltip), { sticky: true });
      group.addLayer(polygon);
    }
    for (const { position, text } of layer.markers ?? []) {
      const icon = L.divIcon({ className: "viewer-number", html: createElement("span", {}, text), iconSize: [0, 0] });
      group.addLayer(L.marker(toLatLng(position), { icon, interactive: false, keyboard: false }));
    }
    return group;
  }

  renderLayerToggles() {
    const layers = this.scene?.layers ?? [];
    const namesJson = JSON.stringify(layers.map((layer) => layer.name));
    // Recreating a checkbox between pointerdown and pointerup would drop the click.
    if (namesJson !== this.layerNamesJson) {
      this.layerNamesJson = namesJson;
      const createToggle = ({ name }) => {
        const checkbox = createElement("input", { type: "checkbox" });
        checkbox.addEventListener("change", () => this.toggleLayer(name));
        return createElement("label", {}, checkbox, name);
      };
      this.layerToggles.replaceChildren(...layers.map(createToggle));
    }
    layers.forEach(({ name }, index) => {
      this.layerToggles.children[index].firstChild.checked = this.isLayerVisible(name);
      this.map[this.isLayerVisible(name) ? "addLayer" : "removeLayer"](this.renderedLayers.get(name).group);
    });
    const legendEntries = layers.filter(({ name }) => this.isLayerVisible(name)).flatMap((layer) => layer.legend ?? []);
    this.legend.replaceChildren(
      ...legendEntries.map(([text, color]) => createElement("span", {}, createElement("i", { style: `background: ${color}` }), text)),
    );
  }

  updateScale() {
    for (const line of [...this.pendingStrokeGroup.getLayers(), this.gesture?.line]) {
      if (line?.options.brushRadius) line.setStyle({ weight: 2 * line.options.brushRadius * this.scale });
    }
    this.scaleBar.hidden = !this.scene?.pixelSize;
    if (this.scaleBar.hidden) return;
    const micronsPerScreenPixel = this.scene.pixelSize / this.scale;
    const maxMicrons = MAX_SCALE_BAR_PIXELS * micronsPerScreenPixel;
    const powerOfTen = 10 ** Math.floor(Math.log10(maxMicrons));
    const microns = powerOfTen * [5, 2, 1].find((multiple) => multiple * powerOfTen <= maxMicrons);
    this.scaleBar.firstChild.style.width = `${microns / micronsPerScreenPixel}px`;
    this.scaleBar.firstChild.textContent = microns >= 1000 ? `${microns / 1000} mm` : `${+microns.toPrecision(1)} µm`;
  }

  createStrokeLine({ points, radius, color }) {
    // A polyline needs a nonzero length for its round caps to render as a dot.
    const [x, y] = points[0];
    const vertices = [[x - 1 / this.scale, y], ...points].map(toLatLng);
    return L.polyline(vertices, { color, opacity: 0.8, brushRadius: radius, weight: 2 * radius * this.scale, interactive: false });
  }

  bindPointerEvents() {
    const { viewport, map } = this;
    map.on("click", ({ latlng }) => {
      const shape = this.clickedShape;
      this.clickedShape = null;
      if (this.tool.kind === "click" && this.scene && this.bounds.contains(latlng)) this.onClick?.(toPoint(latlng), shape);
    });
    viewport.addEventListener("contextmenu", (event) => {
      if (this.isDrawingTool) event.preventDefault();
    });
    viewport.addEventListener("pointerdown", (event) => this.handlePointerDown(event));
    viewport.addEventListener("pointermove", (event) => this.handlePointerMove(event));
    viewport.addEventListener("pointerup", (event) => this.handlePointerUp(event));
    viewport.addEventListener("pointercancel", (event) => {
      this.touchPointerIds.delete(event.pointerId);
      this.cancelGesture();
    });
    viewport.addEventListener("pointerleave", () => {
      this.brushCursor.hidden = true;
    });
  }

  handlePointerDown(event) {
    if (!this.isDrawingTool || !this.scene || event.target.closest(".leaflet-bar")) return;
    const isTouch = event.pointerType === "touch";
    const isPen = event.pointerType === "pen";
    this.hasDetectedPen ||= isPen;
    if (isTouch) this.touchPointerIds.add(event.pointerId);
    // Palm rejection: a touch must not cancel a pen stroke.
    if (isTouch && this.gesture?.isPen) return;
    this.cancelGesture();
    // Leaflet handles a two-finger pinch.
    if (isTouch && this.touchPointerIds.size > 1) return;
    this.viewport.setPointerCapture(event.pointerId);
    this.gesture = { pointerId: event.pointerId, isPen, lastEvent: event, tool: this.tool };
    if (event.button !== 0 || event.shiftKey || (isTouch && this.hasDetectedPen)) return;
    const points = [toPoint(this.map.mouseEventToLatLng(event))];
    const radius = this.tool.kind === "brush" ? this.tool.size / 2 / this.scale : 0;
    const line = radius ? this.createStrokeLine({ points, radius, color: this.tool.color }) : L.polyline([], { color: "#F0E442", interactive: false });
    this.measuringLine?.remove();
    Object.assign(this.gesture, { points, radius, line: line.addTo(this.map) });
  }

  handlePointerMove(event) {
    const { x, y } = this.map.mouseEventToContainerPoint(event);
    Object.assign(this.brushCursor.style, { left: `${x}px`, top: `${y}px` });
    this.brushCursor.hidden = this.tool.kind !== "brush" || event.pointerType === "touch";
    const { gesture } = this;
    if (gesture?.pointerId !== event.pointerId) return;
    const offset = [gesture.lastEvent.clientX - event.clientX, gesture.lastEvent.clientY - event.clientY];
    if (Math.hypot(...offset) < 2) return;
    gesture.lastEvent = event;
    const point = toPoint(this.map.mouseEventToLatLng(event));
    if (!gesture.line) {
      this.map.panBy(offset, { animate: false });
    } else if (gesture.radius) {
      gesture.points.push(point);
      gesture.line.addLatLng(toLatLng(point));
    } else {
      gesture.points[1] = point;
      gesture.line.setLatLngs(gesture.points.map(toLatLng));
    }
  }

  handlePointerUp(event) {
    this.touchPointerIds.delete(event.pointerId);
    if (this.gesture?.pointerId !== event.pointerId) return;
    const { points, radius, line, tool } = this.gesture;
    this.gesture = null;
    if (!line) return;
    if (radius) {
      line.remove();
      this.onStroke?.(points, radius, tool);
    } else if (points.length > 1) {
      this.measuringLine = line;
      this.onLine?.(...points);
    }
  }

  cancelGesture() {
    this.gesture?.line?.remove();
    this.gesture = null;
  }
}
