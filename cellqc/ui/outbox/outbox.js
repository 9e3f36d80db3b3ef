// The queue of user actions that the server has not yet acknowledged. Actions that change the project are also
// written to localStorage, so any tab or later page can deliver them. The server ignores duplicates by id.
/* exported Outbox */

const RETRY_INTERVAL_MS = 2000;
const POLL_INTERVAL_MS = 500;
const OVERDUE_AFTER_MS = 4000;

// crypto.randomUUID is undefined when the dashboard is served over plain HTTP.
const createActionId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join("-");
const getAppElement = () => document.querySelector("[data-testid=stApp]");

class Outbox {
  // The outbox polls until `element` leaves the document. It delivers the stored actions whose target is
  // `target`, or all of them if `target` is null. `onPoll` is called at every poll.
  constructor(element, target = null, onPoll = () => {}) {
    this.element = element;
    this.target = target;
    this.onPoll = onPoll;
    this.pendingActions = [];
    this.storageKeysById = new Map();
    this.sentAt = 0;
    this.senderId = createActionId();
    this.pollTimer = setInterval(() => this.poll(), POLL_INTERVAL_MS);
  }

  // Call at every render with the result of `OutboxReceiver.get_client_config`. Returns the actions that it acknowledges.
  update(config, setStateValue) {
    const isNewSession = this.config?.sessionId !== config.sessionId;
    Object.assign(this, { config, setStateValue });
    if (isNewSession) this.loadStoredActions();
    const acknowledgedIds = new Set(config.acknowledgedIds);
    const acknowledgedActions = this.pendingActions.filter(({ id }) => acknowledgedIds.has(id));
    this.pendingActions = this.pendingActions.filter(({ id }) => !acknowledgedIds.has(id));
    for (const { id } of acknowledgedActions) {
      if (this.storageKeysById.has(id)) localStorage.removeItem(this.storageKeysById.get(id));
      this.storageKeysById.delete(id);
    }
    if (isNewSession && this.pendingActions.length) this.flush();
    return acknowledgedActions;
  }

  // Queues an action that changes the project. It survives a reload.
  enqueue(fields) {
    const action = this.append(fields);
    try {
      localStorage.setItem(this.storagePrefix + action.id, JSON.stringify(action));
      this.storageKeysById.set(action.id, this.storagePrefix + action.id);
    } catch (error) {
      // The action is still delivered from memory, and `statusText` tells the user to keep the page open.
      console.error(error);
    }
    this.flush();
  }

  // Queues an action that only makes sense on this page, such as navigation. It keeps its order among the others.
  enqueueTransient(fields) {
    this.append({ ...fields, transient: true });
    this.flush();
  }

  // Sends every pending action, oldest first. `sentAt` changes the value, so that Streamlit always reruns.
  flush() {
    this.loadStoredActions();
    this.sentAt = Date.now();
    const { senderId, sentAt } = this;
    this.setStateValue("outbox", { sessionId: this.config.sessionId, senderId, sentAt, actions: [...this.pendingActions] });
  }

  // Flushes unless the last message is recent or the script is running, since a rerun would interrupt it.
  retry() {
    const isScriptRunning = getAppElement().dataset.testScriptState === "running";
    if (!isScriptRunning && Math.abs(Date.now() - this.sentAt) > RETRY_INTERVAL_MS) this.flush();
  }

  findPending(...kinds) {
    return this.pendingActions.findLast((action) => kinds.includes(action.kind));
  }

  get isConnected() {
    return getAppElement().dataset.testConnectionState === "CONNECTED";
  }

  get isOverdue() {
    return this.pendingActions.some((action) => !action.transient && Date.now() - action.createdAt > OVERDUE_AFTER_MS);
  }

  // Empty when every change is stored.
  get statusText() {
    const unsavedActions = this.pendingActions.filter((action) => !action.transient);
    if (!this.isOverdue) return unsavedActions.length ? "Saving…" : "";
    const isPersisted = unsavedActions.every(({ id }) => this.storageKeysById.has(id));
    return `Not saved yet. ${isPersisted ? "This browser keeps it." : "Keep this page open."}`;
  }

  get storagePrefix() {
    return `cellqc-outbox-${this.config.projectId}-`;
  }

  append(fields) {
    this.loadStoredActions();
    const { projectId, author } = this.config;
    // Strictly increasing, so that the order survives equal timestamps and a clock that is set back.
    const createdAt = Math.max(Date.now(), (this.pendingActions.at(-1)?.createdAt ?? 0) + 1);
    const action = { ...fields, id: createActionId(), projectId, author, target: this.target, senderId: this.senderId, createdAt };
    this.pendingActions.push(action);
    return action;
  }

  // Returns [storageKey, action] for each of this project's stored actions, from any tab or user.
  readStorage() {
    // Release 0.2.0 stored Paint's actions under this prefix. The server converts them.
    const { projectId } = this.config;
    const legacyPrefix = `cellqc-unsent-${projectId}-`;
    const entries = [];
    for (const key of Object.keys(localStorage)) {
      if (!key.startsWith(this.storagePrefix) && !key.startsWith(legacyPrefix)) continue;
      const value = JSON.parse(localStorage.getItem(key));
      // Another tab may have removed the key since it was listed.
      if (!value) continue;
      const action = key.startsWith(legacyPrefix) ? { id: value.name, createdAt: value.made, projectId, target: "annotation", legacy: value } : value;
      if (!this.target || action.target === this.target) entries.push([key, action]);
    }
    return entries;
  }

  loadStoredActions() {
    for (const [key, action] of this.readStorage()) {
      if (this.storageKeysById.has(action.id)) continue;
      this.storageKeysById.set(action.id, key);
      this.pendingActions.push(action);
    }
    this.pendingActions.sort((first, second) => first.createdAt - second.createdAt);
  }

  poll() {
    if (!this.element.isConnected) {
      clearInterval(this.pollTimer);
      return;
    }
    // A recent stored action is left to the outbox that created it.
    const isStale = ([, action]) => Math.abs(Date.now() - action.createdAt) > RETRY_INTERVAL_MS;
    if (this.pendingActions.length || this.readStorage().some(isStale)) this.retry();
    this.onPoll();
  }
}
