// Labels images from the keyboard. Updates are optimistic: the component renders the server's data with the
// outbox's pending actions applied on top. User-supplied text is only ever set as text.
/* global Outbox, Viewer, ZOOM_STEP, createElement, getKeyName, loadImage */

// A second click within this interval is part of a double click, and would label the next image unseen.
const DOUBLE_CLICK_MS = 500;
const TEXT_ENTRY_SELECTOR = "input:not([type=range], [type=checkbox], [type=radio]), textarea, select, [role=listbox], [role=dialog]";
// By key, the focused elements that handle it themselves.
const NATIVE_KEY_SELECTORS = { Enter: "button, a, summary, input", ArrowLeft: "input", ArrowRight: "input" };

const createKeyLabel = (key, text) => (key ? [createElement("kbd", {}, key), text] : [text]);
const formatFieldCount = ({ sampleIds }) => (sampleIds.length > 1 ? `${sampleIds.length} fields` : "");

class Labeler {
  constructor(root, data) {
    this.getElement = (id) => root.querySelector(`#${id}`);
    this.isGridView = data.startsAsGrid;
    this.outbox = new Outbox(root, "labeling", () => this.handlePoll());
    this.selectedSampleIds = new Set();
    this.bufferedKeys = [];
    this.lastClickTime = -Infinity;
    this.viewer = new Viewer(this.getElement("image"));
    this.viewer.onClick = (_, shape) => {
      if (shape) this.sendTransient({ kind: "selectObject", objectIndex: shape.id });
    };
    this.bindControls();
    const handleKeyDown = (event) => {
      if (root.isConnected) this.handleKeyDown(event);
      else document.removeEventListener("keydown", handleKeyDown);
    };
    document.addEventListener("keydown", handleKeyDown);
  }

  update(data, setStateValue) {
    const wasAwaitingUndo = this.data && this.isAwaitingUndo;
    this.data = data;
    const acknowledgedActions = this.outbox.update(data.outbox, setStateValue);
    this.hasSaved ||= acknowledgedActions.some((action) => !action.transient);
    if (wasAwaitingUndo && !this.isAwaitingUndo) this.openSampleId = data.openSampleId;
    this.render();
    while (this.bufferedKeys.length && !this.isAwaitingUndo) this.runCommand(this.bufferedKeys.shift());
  }

  // Replays this user's pending actions in this view on the server's undo stack. Each step is a list of sample ids.
  replayPendingActions() {
    const savedSteps = this.data.undoSampleIds.map((sampleId) => [sampleId]);
    const pendingSteps = [];
    let undoesSavedStep = false;
    for (const action of this.outbox.pendingActions) {
      if (action.author !== this.data.outbox.author || action.view !== this.data.view) continue;
      if (action.kind === "undoLabel") {
        undoesSavedStep ||= !pendingSteps.length;
        (pendingSteps.length ? pendingSteps : savedSteps).pop();
      } else if (action.kind !== "setExamples") {
        pendingSteps.push(action.sampleIds);
      }
    }
    return { pendingSteps, lastStep: pendingSteps.at(-1) ?? savedSteps.at(-1), undoesSavedStep };
  }

  // Whether an undo is restoring an image that only the server can supply.
  get isAwaitingUndo() {
    return this.replayPendingActions().undoesSavedStep;
  }

  get items() {
    const answeredSampleIds = new Set(this.replayPendingActions().pendingSteps.flat());
    return this.data.items.filter((item) => !answeredSampleIds.has(item.sampleId));
  }

  get currentItem() {
    const { items } = this;
    return items.find((item) => item.sampleId === this.openSampleId) ?? items[0];
  }

  // The field of the current mosaic that is shown in its place, if any.
  get openField() {
    return this.currentItem?.fields.find((field) => field.sampleId === this.openFieldId);
  }

  get targetItems() {
    if (this.isGridView) return this.items.filter((item) => this.selectedSampleIds.has(item.sampleId));
    return this.currentItem ? [this.currentItem] : [];
  }

  get isReview() {
    return this.hasCapability("navigate");
  }

  get showsSuggestions() {
    return this.isGridView || this.data.startsAsGrid || this.isReview || this.getElement("show-suggestions").checked;
  }

  get acceptableItems() {
    const acceptsAll = this.isGridView && !this.targetItems.length && this.hasCapability("acceptAll");
    const items = acceptsAll ? this.items.filter((item) => !item.isAnswered) : this.targetItems;
    return items.filter((item) => item.suggestion && this.showsSuggestions);
  }

  hasCapability(name) {
    return this.data.capabilities.includes(name);
  }

  sendAction(fields) {
    this.outbox.enqueue({ ...fields, view: this.data.view });
    this.render();
  }

  sendTransient(fields) {
    this.outbox.enqueueTransient(fields);
    this.render();
  }

  sendItemAction(kind, items, fields = {}) {
    if (!items.length) return;
    this.selectedSampleIds.clear();
    this.openFieldId = undefined;
    // A class's example is one image. Any other action applies to all the fields of a mosaic.
    const sampleIds = items.flatMap((item) => (kind === "setExamples" ? [item.sampleId] : item.sampleIds));
    this.sendAction({ kind, sampleIds, ...fields });
  }

  // `getClassName` returns an item's class, or null if the item is unusable.
  labelItems(items, getClassName) {
    if (!items.length) return;
    const noteInput = this.getElement("note");
    const note = noteInput.value.trim();
    noteInput.value = "";
    const mapSamples = (getValue) => items.flatMap((item) => item.sampleIds.map(() => getValue(item)));
    const shownSuggestions = mapSamples((item) => this.getShownSuggestion(item));
    this.sendItemAction("label", items, { classNames: mapSamples(getClassName), shownSuggestions, note, ...this.data.labelContext });
  }

  undo() {
    const { lastStep } = this.replayPendingActions();
    if (!lastStep) return;
    [this.openSampleId] = lastStep;
    this.sendAction({ kind: "undoLabel", sampleIds: [lastStep[0]] });
  }

  // Once an item has an answer, only a suggestion that is visible now counts as shown.
  getShownSuggestion(item) {
    return (item.isAnswered ? this.showsSuggestions && item.suggestion : sessionStorage.getItem(this.getSuggestionKey(item))) || null;
  }

  // sessionStorage records each suggestion that a user has seen, across reloads and views.
  getSuggestionKey(item) {
    const { projectId, author } = this.data.outbox;
    return `cellqc-suggestion-${projectId}-${item.sampleId}-${author}`;
  }

  navigate(offset) {
    const { items } = this;
    if (this.isReview) this.sendTransient({ kind: "navigate", offset });
    else if (!this.isGridView) this.openItem(items[items.indexOf(this.currentItem) + offset]);
  }

  openItem(item) {
    if (!item) return;
    this.openSampleId = item.sampleId;
    this.isGridView = false;
    this.sendTransient({ kind: "openSample", sampleId: item.sampleId });
  }

  // With no `field`, shows the whole mosaic again.
  showField(field) {
    this.openFieldId = field?.sampleId;
    if (field) this.sendTransient({ kind: "openField", sampleId: field.sampleId });
    else this.render();
  }

  stepField(offset) {
    const choices = [undefined, ...this.currentItem.fields];
    this.showField(choices.at((choices.indexOf(this.openField) + offset) % choices.length));
  }

  toggleGrid() {
    this.isGridView = !this.isGridView && !this.isReview;
    this.render();
  }

  // Returns the function that `key` is bound to, or undefined.
  getCommand(key) {
    const labelClass = this.data.classes.find(({ shortcut }) => shortcut.toLowerCase() === key);
    if (labelClass) return () => this.labelItems(this.targetItems, () => labelClass.name);
    const hasFields = !this.isGridView && this.currentItem?.fields.length;
    return {
      ...(hasFields && { arrowdown: () => this.stepField(1), arrowup: () => this.stepField(-1) }),
      a: () => this.labelItems(this.acceptableItems, (item) => item.suggestion),
      x: () => this.labelItems(this.targetItems, () => null),
      s: () => this.hasCapability("skip") && this.sendItemAction("skip", this.targetItems),
      r: () => this.hasCapability("reject") && this.sendItemAction("reject", this.targetItems),
      u: () => this.undo(),
      g: () => this.toggleGrid(),
      escape: () => this.isReview && this.sendTransient({ kind: "finish" }),
      "+": () => this.viewer.zoomBy(ZOOM_STEP),
      "-": () => this.viewer.zoomBy(1 / ZOOM_STEP),
      enter: () => this.data.finishText && !this.items.length && this.sendTransient({ kind: "finish" }),
      arrowright: () => this.navigate(1),
      arrowleft: () => this.navigate(-1),
    }[key];
  }

  runCommand(key) {
    if (this.isAwaitingUndo) {
      // The key is meant for the image that the undo restores. After an outage it would label that image unseen.
      if (this.outbox.isConnected) this.bufferedKeys.push(key);
    } else if (/^(arrow|escape)/.test(key) || !this.isAwaitingNavigation) {
      this.getCommand(key)?.();
    }
  }

  get isAwaitingNavigation() {
    return Boolean(this.outbox.findPending("finish", "navigate", "selectObject"));
  }

  handleKeyDown(event) {
    const [target] = event.composedPath();
    const nativeSelector = NATIVE_KEY_SELECTORS[event.key];
    if (target.closest?.(TEXT_ENTRY_SELECTOR) || (nativeSelector && target.closest?.(nativeSelector))) return;
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = getKeyName(event);
    if (!this.getCommand(key)) return;
    this.runCommand(key);
    event.preventDefault();
    // Otherwise Enter, at the end of the queue, would activate the element that was clicked last.
    target.blur?.();
  }

  handlePoll() {
    if (!this.outbox.isConnected) this.bufferedKeys = [];
    this.renderSaveStatus();
  }

  bindControls() {
    const addListener = (id, type, listener) => this.getElement(id).addEventListener(type, listener);
    addListener("note", "keydown", (event) => {
      if (event.key === "Enter") event.target.blur();
    });
    addListener("show-suggestions", "change", () => this.render());
    for (const [id, key] of Object.entries({ "toggle-grid": "g", previous: "arrowleft", next: "arrowright", finish: "enter" })) {
      addListener(id, "click", () => this.runCommand(key));
    }
    addListener("select-all", "click", () => {
      this.selectedSampleIds = new Set(this.targetItems.length ? [] : this.items.map((item) => item.sampleId));
      this.render();
    });
  }

  // Returns a list of no or one element, and records that the suggestion was shown.
  createSuggestionBadges(item) {
    if (!item.suggestion) return [];
    sessionStorage.setItem(this.getSuggestionKey(item), item.suggestion);
    const badge = createElement("span", { className: "suggestion" }, `${item.suggestion}? ${item.confidenceText}`);
    badge.style.setProperty("--color", this.data.classes.find(({ name }) => name === item.suggestion)?.color);
    return [badge];
  }

  createTile(item) {
    const tile = createElement(
      "button",
      { className: "tile", title: item.title, ariaPressed: this.selectedSampleIds.has(item.sampleId) },
      createElement("img", { src: item.thumbnailUrl, alt: item.title, draggable: false }),
      ...this.createSuggestionBadges(item),
      createElement("small", {}, [item.note, formatFieldCount(item)].filter(Boolean).join(" · ")),
    );
    tile.addEventListener("dblclick", () => this.openItem(item));
    tile.addEventListener("click", () => {
      if (!this.selectedSampleIds.delete(item.sampleId)) this.selectedSampleIds.add(item.sampleId);
      tile.ariaPressed = this.selectedSampleIds.has(item.sampleId);
      this.renderButtons();
    });
    return tile;
  }

  // The button ignores the second click of a double click. `event.detail` is 0 when a key activates it.
  createButton(key, text, disabled, runAction = () => this.runCommand(key.toLowerCase())) {
    const button = createElement("button", { disabled }, ...createKeyLabel(key, text));
    button.addEventListener("click", (event) => {
      const isDoubleClick = event.detail > 0 && event.timeStamp - this.lastClickTime < DOUBLE_CLICK_MS;
      if (event.detail > 0) this.lastClickTime = event.timeStamp;
      if (!isDoubleClick) runAction();
    });
    return button;
  }

  renderFields(item) {
    const { openField } = this;
    const tiles = [undefined, ...item.fields].map((field, index) => {
      const tile = createElement(
        "button",
        { className: "tile", title: field?.title ?? "", ariaPressed: field === openField },
        createElement("img", { src: field ? field.thumbnailUrl : item.thumbnailUrl || item.scene?.url || "", alt: "", draggable: false }),
        createElement("small", {}, field ? `Field ${index}` : "Mosaic"),
      );
      tile.addEventListener("click", () => this.showField(field));
      return tile;
    });
    const strip = this.getElement("fields");
    strip.hidden = item.sampleIds.length < 2;
    strip.replaceChildren(...(item.fields.length ? tiles : []));
    const selection = `${item.sampleId}-${openField?.sampleId}`;
    if (selection !== this.fieldSelection) {
      const tile = tiles[item.fields.indexOf(openField) + 1];
      strip.scrollTop = tile.offsetTop - strip.offsetTop - strip.clientHeight / 2;
    }
    this.fieldSelection = selection;
  }

  async renderSingleView(item) {
    const shownImage = this.openField ?? item;
    const fieldText = this.openField ? `Your answer labels all ${formatFieldCount(item)}` : formatFieldCount(item);
    this.renderFields(item);
    const badges = this.showsSuggestions ? this.createSuggestionBadges(item) : [];
    this.getElement("image").dataset.sample = item.sampleId;
    this.getElement("caption").replaceChildren(...badges, [item.note, fieldText, shownImage.title].filter(Boolean).join(" · "));
    this.viewer.setTool({ kind: this.hasCapability("selectObject") ? "click" : "pan" });
    // References keep the next images in the browser's cache, so they show at once and while offline.
    this.preloadedImages = this.data.items.filter(({ scene }) => scene).map(({ scene }) => createElement("img", { src: scene.url }));
    let { scene } = shownImage;
    if (!scene || !(await loadImage(scene.url))) {
      const thumbnail = await loadImage(shownImage.thumbnailUrl);
      scene = { url: shownImage.thumbnailUrl, width: thumbnail?.naturalWidth ?? 1, height: thumbnail?.naturalHeight ?? 1 };
    }
    if (shownImage === (this.openField ?? this.currentItem)) this.viewer.showScene(scene);
  }

  renderSaveStatus() {
    const text = this.outbox.statusText || this.data.statusMessage || (this.hasSaved ? "Saved" : "");
    const element = this.getElement("save-status");
    if (element.textContent !== text) element.textContent = text;
  }

  renderButtons() {
    const { data, getElement } = this;
    const targetCount = this.targetItems.length;
    const hasNoTarget = targetCount === 0;
    const classButtons = data.classes.map(({ name, color, shortcut, description }) => {
      const button = this.createButton(shortcut, name, hasNoTarget, () => {
        if (!this.isAwaitingUndo && !this.isAwaitingNavigation) this.labelItems(this.targetItems, () => name);
      });
      Object.assign(button, { className: "class", title: description });
      button.style.setProperty("--color", color);
      return button;
    });
    const acceptableCount = this.acceptableItems.length;
    const setExamples = () => this.sendItemAction("setExamples", this.targetItems, { className: data.exampleClass });
    const commandButtons = [
      acceptableCount && this.createButton("A", acceptableCount > 1 ? `Accept ${acceptableCount}` : "Accept", false),
      this.hasCapability("reject") && this.createButton("R", "Reject", hasNoTarget),
      this.hasCapability("skip") && this.createButton("S", "Skip", hasNoTarget),
      data.exampleClass && this.createButton("", "Use as examples", hasNoTarget, setExamples),
      this.createButton("X", "Unusable", hasNoTarget),
      this.createButton("U", "Undo", !this.replayPendingActions().lastStep),
    ];
    getElement("commands").replaceChildren(...classButtons, createElement("span", { className: "spacer" }), ...commandButtons.filter(Boolean));
    getElement("previous").disabled = !data.hasPrevious;
    getElement("next").disabled = !data.hasNext;
    getElement("select-all").textContent = hasNoTarget ? "Select all" : `Clear ${targetCount} selected`;
  }

  render() {
    const { getElement, data, items, isGridView, isReview } = this;
    const hasItems = items.length > 0;
    const showsSingleItem = hasItems && !isGridView;
    const showsGrid = hasItems && isGridView;
    const visibilityById = {
      // In review the viewer stays visible while the next image loads, so that the layout does not jump.
      "single-view": showsSingleItem || isReview,
      grid: showsGrid,
      "select-all": showsGrid,
      help: showsGrid,
      "toggle-grid": hasItems && !isReview,
      note: isReview,
      previous: isReview,
      next: isReview,
      completion: !hasItems && data.finishText,
      "show-suggestions-label": showsSingleItem && !data.startsAsGrid && !isReview && items.some((item) => item.suggestion),
    };
    for (const [id, isVisible] of Object.entries(visibilityById)) getElement(id).hidden = !isVisible;
    getElement("image").classList.toggle("answered", isReview && !hasItems);
    if (showsSingleItem) this.renderSingleView(this.currentItem);
    else getElement("caption").replaceChildren();
    const compareSuggestions = (first, second) => (first.suggestion ?? "\uffff").localeCompare(second.suggestion ?? "\uffff");
    const gridItems = data.startsAsGrid ? items : items.toSorted(compareSuggestions);
    getElement("grid").replaceChildren(...(showsGrid ? gridItems.map((item) => this.createTile(item)) : []));
    this.renderButtons();
    this.renderSaveStatus();
    getElement("progress").textContent = data.totalCount ? `${data.totalCount - items.length} of ${data.totalCount} done` : "";
    getElement("toggle-grid").replaceChildren(...createKeyLabel("G", isGridView ? "One at a time" : "Grid"));
    getElement("completion-text").textContent = this.outbox.findPending("finish") ? "Learning…" : "These images are done.";
    getElement("finish").replaceChildren(...createKeyLabel("Enter", data.finishText));
  }
}

export default function renderLabeler({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".labeler");
  root.labeler ??= new Labeler(root, data);
  root.labeler.update(data, setStateValue);
}
