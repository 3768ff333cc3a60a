// Word that a thread has changed, for this tab and for the browser's other tabs.

const channel = new BroadcastChannel(`unfray ${location.pathname}`);
const listeners = [];

/** `listener(id, isKnown)`. Without an id, several threads may have changed. */
export function listen(listener) {
  listeners.push(listener);
}

/** `isKnown` says that this tab's own `Thread` has the change already. */
export function tell(id, { isKnown = true } = {}) {
  channel.postMessage(id);
  for (const listener of listeners) listener(id, isKnown);
}

channel.onmessage = ({ data: id }) => listeners.forEach((listener) => listener(id, false));
