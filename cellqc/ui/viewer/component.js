/* global Viewer */

export default function renderViewer({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".viewer-root");
  root.style.setProperty("--reserved-height", `${data.reservedHeight}px`);
  const viewer = (root.viewer ??= new Viewer(root));
  // Each event carries the URL of the displayed image, so that a delayed event is not applied to the next image.
  const sendEvent = (event) => setTriggerValue("event", { ...event, url: viewer.scene.url });
  viewer.onClick = (point, shape) => sendEvent({ point, shape });
  viewer.onLine = (start, end) => sendEvent({ start, end });
  viewer.setTool({ kind: data.tool });
  viewer.showScene(data.scene);
}
