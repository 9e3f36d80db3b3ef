// The annotation tools. Strokes are drawn locally while they wait in the outbox, until the server renders them.
/* global Outbox, Viewer, ZOOM_STEP, createElement, getKeyName */

// By mode, each tool's name and button text.
const MODES = {
  Paint: { areas: "Name areas", brush: "Brush", erase: "Erase" },
  Unusual: { unusual: "" },
  Outlines: { split: "Split", join: "Join", delete: "Delete" },
};
const TEXT_ENTRY_SELECTOR = "input:not([type=range], [type=checkbox]), textarea, select, [role=listbox], [role=dialog]";
const NOTIFICATION_DURATION_MS = 7000;
const BRUSH_SIZE_STEP = 1.25;

const getMode = (tool) => Object.keys(MODES).find((mode) => tool in MODES[mode]);

function createButton(properties, handleClick, ...children) {
  const button = createElement("button", properties, ...children);
  button.addEventListener("click", handleClick);
  return button;
}

class Painter {
  constructor(root, data) {
    this.root = root;
    this.getElement = (id) => root.querySelector(`#${id}`);
    this.outbox = new Outbox(root, "annotation", () => this.handlePoll());
    // Actions that are saved, but whose overlay has not loaded yet.
    this.unrenderedActions = [];
    this.renderedJsonById = new Map();
    this.tool = data.tool;
    this.viewer = new Viewer(this.getElement("image"), {
      autoContrast: true,
      onStroke: (points, radius, tool) => this.handleStroke(points, radius, tool),
      onClick: (point, shape) => this.handleClick(point, shape),
    });
    this.bindControls();
    const handleKeyDown = (event) => {
      if (root.isConnected) this.handleKeyDown(event);
      else document.removeEventListener("keydown", handleKeyDown);
    };
    document.addEventListener("keydown", handleKeyDown);
  }

  async update(data, setStateValue) {
    const isNewSession = this.data?.outbox.sessionId !== data.outbox.sessionId;
    this.data = data;
    const acknowledgedActions = this.outbox.update(data.outbox, setStateValue);
    this.unrenderedActions.push(...acknowledgedActions);
    this.hasSaved ||= acknowledgedActions.some((action) => !action.transient);
    if (isNewSession && this.tool !== data.tool) this.sendTransient({ kind: "selectTool", tool: this.tool });
    if (data.notification && data.notification.id !== this.lastNotificationId) this.showNotification(data.notification);
    this.render();
    if (!(await this.viewer.showScene(data.scene))) return;
    // From here on the user sees this image, with the saved strokes in its overlay.
    if (this.displayedImage?.id !== data.image.id) this.closeMenu();
    this.displayedImage = data.image;
    this.unrenderedActions = [];
    this.render();
    this.root.dataset.renderedAction = data.outbox.acknowledgedIds.at(-1) ?? "";
  }

  get selectedClass() {
    const { classes } = this.data;
    return classes.find(({ id }) => id === this.selectedClassId) ?? classes.find(({ role }) => role === "differentiated") ?? classes[0];
  }

  sendAction(fields) {
    const { id, contentHash } = this.displayedImage ?? this.data.image;
    this.outbox.enqueue({ ...fields, imageId: id, contentHash });
    this.render();
  }

  sendTransient(fields) {
    this.outbox.enqueueTransient(fields);
    this.render();
  }

  navigate(offset) {
    this.sendTransient({ kind: "navigate", offset });
  }

  undo() {
    this.closeMenu();
    this.sendAction({ kind: "undoAnnotation", tool: this.tool });
  }

  selectTool(tool) {
    if (tool === this.tool) return;
    this.tool = tool;
    this.closeMenu();
    this.sendTransient({ kind: "selectTool", tool });
  }

  // Completes the action of an open menu, or else selects the brush with this class.
  selectClass(classId) {
    const { menuAction } = this;
    if (menuAction) {
      this.closeMenu();
      this.sendAction({ ...menuAction, classId });
      return;
    }
    this.selectedClassId = classId;
    this.selectTool("brush");
    this.render();
  }

  // The third argument is the tool at the start of the stroke, whatever key was pressed since.
  handleStroke(points, radius, { name, classId, color }) {
    const fields = name in MODES.Outlines ? { kind: "editMask", operation: name } : { kind: "stroke", classId: name === "brush" ? classId : null };
    this.sendAction({ ...fields, points, radius, color });
  }

  handleClick(point, shape) {
    this.closeMenu();
    if (!shape) return;
    if (this.tool === "delete") {
      const isDeleting = this.outbox.findPending("editMask")?.operation === "delete";
      if (!isDeleting) this.sendAction({ kind: "editMask", operation: "delete", points: [point] });
    } else if (shape.layer === this.data.clickableLayer) {
      this.openMenu(point, shape);
    }
  }

  openMenu(point, shape) {
    const isAnomaly = this.tool === "unusual";
    this.menuAction = isAnomaly ? { kind: "labelAnomaly", point } : { kind: "labelCluster", clusterIndex: shape.id };
    this.viewer.highlightShape(shape);
    const choices = [...this.data.classes, ...(isAnomaly ? [{ id: null, name: "It is normal", color: "transparent" }] : [])];
    const menu = this.getElement("class-menu");
    menu.replaceChildren(createElement("strong", {}, "What is this area?"), ...choices.map((choice, index) => this.createClassButton(choice, index)));
    menu.hidden = false;
    const [x, y] = this.viewer.toViewportPoint(point);
    const { clientWidth, clientHeight } = this.viewer.viewport;
    menu.style.left = `${x + menu.offsetWidth + 16 < clientWidth ? x + 12 : x - menu.offsetWidth - 12}px`;
    menu.style.top = `${Math.max(4, Math.min(y - 20, clientHeight - menu.offsetHeight - 4))}px`;
  }

  closeMenu() {
    this.menuAction = null;
    this.getElement("class-menu").hidden = true;
    this.viewer.highlightShape(null);
  }

  showNotification({ id, text }) {
    this.lastNotificationId = id;
    const element = Object.assign(this.getElement("notification"), { textContent: text, hidden: false });
    clearTimeout(this.notificationTimer);
    this.notificationTimer = setTimeout(() => {
      element.hidden = true;
    }, NOTIFICATION_DURATION_MS);
  }

  scaleBrush(factor) {
    const slider = this.getElement("brush-size");
    slider.value = Math.round(slider.value * factor);
    this.render();
  }

  handleKeyDown(event) {
    const [target] = event.composedPath();
    if (target.closest?.(TEXT_ENTRY_SELECTOR)) return;
    const hasModifier = event.ctrlKey || event.metaKey;
    const key = getKeyName(event);
    if (event.altKey || (hasModifier && key !== "z") || (key.startsWith("arrow") && target.type === "range")) return;
    const commands = {
      a: () => this.selectTool("areas"),
      b: () => this.selectTool("brush"),
      e: () => this.selectTool("erase"),
      m: () => this.viewer.toggleLayer("Map"),
      u: () => event.repeat || this.undo(),
      z: () => hasModifier && !event.shiftKey && !event.repeat && this.undo(),
      "[": () => this.scaleBrush(1 / BRUSH_SIZE_STEP),
      "]": () => this.scaleBrush(BRUSH_SIZE_STEP),
      "+": () => this.viewer.zoomBy(ZOOM_STEP),
      "-": () => this.viewer.zoomBy(1 / ZOOM_STEP),
      escape: () => this.closeMenu(),
      arrowleft: () => event.repeat || this.navigate(-1),
      arrowright: () => event.repeat || this.navigate(1),
    };
    const annotationClass = /^[1-9]$/.test(key) && this.data.classes[key - 1];
    const command = annotationClass ? () => this.selectClass(annotationClass.id) : commands[key];
    if (!command) return;
    event.preventDefault();
    command();
  }

  handlePoll() {
    // A message reruns the fragment, which reports the job's status.
    if (this.data.job.isRunning) this.outbox.retry();
    this.renderSaveStatus();
  }

  bindControls() {
    const addListener = (id, type, listener) => this.getElement(id).addEventListener(type, listener);
    addListener("brush-size", "input", () => this.render());
    addListener("undo", "click", () => this.undo());
    addListener("previous", "click", () => this.navigate(-1));
    addListener("next", "click", () => this.navigate(1));
    addListener("healthy", "change", ({ target }) => this.sendAction({ kind: "markHealthy", isHealthy: target.checked }));
    addListener("include-labeled", "change", ({ target }) => this.sendAction({ kind: "includeLabeled", isIncluded: target.checked }));
    for (const [id, kind] of Object.entries({ "suggest-image": "suggestImage", evaluate: "evaluate", save: "save" })) {
      addListener(id, "click", () => {
        if (!this.outbox.findPending(kind)) this.sendTransient({ kind });
      });
    }
    this.viewer.map.on("zoomstart dragstart", () => this.closeMenu());
  }

  createClassButton({ id, name, color }, index) {
    const shortcut = id && index < 9 ? [createElement("kbd", { ariaHidden: true }, index + 1)] : [];
    const button = createButton({ className: "class" }, () => this.selectClass(id), createElement("i"), name, ...shortcut);
    button.style.setProperty("--color", color);
    return button;
  }

  // Children are recreated only when `entries` change, since recreating a button during a click drops the click.
  renderList(id, entries, createChild, isPressed) {
    const container = this.getElement(id);
    const json = JSON.stringify(entries);
    if (this.renderedJsonById.get(id) !== json) container.replaceChildren(...entries.map(createChild));
    this.renderedJsonById.set(id, json);
    if (!isPressed) return;
    entries.forEach((entry, index) => {
      container.children[index].ariaPressed = isPressed(entry);
    });
  }

  renderLists() {
    const { data, tool, selectedClass } = this;
    const mode = getMode(tool);
    const createToolButton = ([name, text]) => createButton({}, () => this.selectTool(name), text);
    const createModeButton = (name) => createToolButton([name === "Paint" ? "brush" : Object.keys(MODES[name])[0], name]);
    const createMeasurement = ([name, value]) => createElement("div", {}, createElement("dd", {}, value), createElement("dt", {}, name));
    const createThumbnail = ({ imageId, title, url, note }) =>
      createButton(
        { title },
        () => this.sendTransient({ kind: "openImage", imageId }),
        createElement("img", { src: url, alt: title, draggable: false }),
        createElement("small", {}, note),
      );
    this.renderList("modes", Object.keys(MODES), createModeButton, (name) => name === mode);
    this.renderList("tools", Object.entries(MODES[mode]), createToolButton, ([name]) => name === tool);
    this.renderList("classes", data.classes, (entry, index) => this.createClassButton(entry, index), ({ id }) => tool === "brush" && id === selectedClass.id);
    this.renderList("measurements", data.measurements, createMeasurement);
    this.renderList("thumbnails", data.thumbnails, createThumbnail, ({ imageId }) => imageId === data.image.id);
  }

  renderSaveStatus() {
    const idleText = this.hasSaved ? "Saved" : "";
    const text = this.outbox.statusText || (this.outbox.pendingActions.length ? "Working…" : idleText);
    const element = this.getElement("save-status");
    if (element.textContent !== text) element.textContent = text;
  }

  render() {
    const { getElement, data, outbox, tool, selectedClass } = this;
    const isPaintMode = getMode(tool) === "Paint";
    const isAnomalyMode = getMode(tool) === "Unusual";
    this.renderLists();
    const visibilityById = {
      tools: !isAnomalyMode,
      classes: isPaintMode,
      "brush-size-label": isPaintMode,
      "healthy-label": isAnomalyMode,
      "include-labeled-label": isAnomalyMode && data.healthyClassName,
      score: isPaintMode && data.score.text,
      evaluate: data.score.canEvaluate,
      "suggest-image": isPaintMode,
      save: data.saveText,
    };
    for (const [id, isVisible] of Object.entries(visibilityById)) getElement(id).hidden = !isVisible;
    getElement("image-name").textContent = (this.displayedImage ?? data.image).name;
    getElement("brush-size").disabled = tool === "areas";
    getElement("hint").textContent = (tool === data.tool && data.job.statusText) || data.hints[tool];
    const pendingMark = outbox.pendingActions.findLast(({ kind, imageId }) => kind === "markHealthy" && imageId === data.image.id);
    getElement("healthy").checked = pendingMark?.isHealthy ?? data.image.isHealthy;
    getElement("include-labeled").checked = outbox.findPending("includeLabeled")?.isIncluded ?? data.includesLabeled;
    getElement("include-labeled-text").textContent = `Fields labelled ${data.healthyClassName} count too`;
    getElement("undo").disabled = !data.canUndo && !outbox.pendingActions.length;
    getElement("previous").disabled = data.image.isFirst;
    getElement("next").disabled = data.image.isLast;
    getElement("score-text").textContent = data.score.text;
    getElement("suggest-image").textContent = outbox.findPending("suggestImage") ? "Looking through the fields…" : "Paint the most useful field";
    getElement("suggest-image").disabled = data.image.isFirst && data.image.isLast;
    getElement("save").textContent = outbox.findPending("save") ? "Saving the map…" : data.saveText;
    this.renderSaveStatus();
    const color = { brush: selectedClass.color, erase: "#ffffff", split: "#F0E442", join: "#F0E442" }[tool];
    const size = isPaintMode ? Number(getElement("brush-size").value) : 3;
    this.viewer.setTool(color ? { kind: "brush", name: tool, size, color, classId: selectedClass.id } : { kind: "click" });
    const isVisibleStroke = ({ radius, imageId }) => radius && imageId === this.displayedImage?.id;
    this.viewer.setPendingStrokes([...this.unrenderedActions, ...outbox.pendingActions].filter(isVisibleStroke));
  }
}

export default function renderPainter({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".painter");
  root.painter ??= new Painter(root, data);
  root.painter.update(data, setStateValue);
}
