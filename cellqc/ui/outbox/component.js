// The invisible component on every page. It delivers the actions of components that are no longer mounted.
/* global Outbox, getAppElement */

function createOutbox(element) {
  const outbox = new Outbox(element);
  // A restarted server discards messages from fragments, which it does not know until the whole script has run.
  // Streamlit does not always rerun on reconnection, and a message from outside any fragment forces it to.
  const observer = new MutationObserver(() => {
    if (!element.isConnected) observer.disconnect();
    else if (outbox.isConnected) outbox.flush();
  });
  observer.observe(getAppElement(), { attributeFilter: ["data-test-connection-state"] });
  return outbox;
}

export default function renderOutbox({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".outbox");
  root.outbox ??= createOutbox(root);
  root.outbox.update(data.outbox, setStateValue);
}
