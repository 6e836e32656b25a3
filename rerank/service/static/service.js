// Calls to the service, with the credentials that were typed. Their boxes appear when it asks for them.

import { byId } from "./dom.js";

const PATIENCE_SECONDS = 20;

function askFor(id, message) {
  byId("login").hidden = byId(id).closest("div").hidden = false;
  byId(id).focus();
  return new Error(message);
}

function pasted(id) {
  const value = byId(id).value.trim();
  const [odd] = value.match(/[^ -~]/u) ?? [];
  if (odd) throw askFor(id, `The key holds ${odd}, which no key does. Paste it again as plain text.`);
  return value;
}

function credentials() {
  const [key, user] = [pasted("key"), byId("user").value.trim()];
  const headers = key ? { "X-Rerank-Key": key } : {};
  if (user) {
    const bytes = new TextEncoder().encode(`${user}:${byId("secret").value}`);
    headers.Authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
  } else if (pasted("secret")) {
    headers.Authorization = pasted("secret").replace(/^(?!(ApiKey|Basic|Bearer) )/i, "ApiKey ");
  }
  return headers;
}

function refusal(status, message, sent) {
  if (status === 401 && !message.startsWith("Elasticsearch")) {
    const fault = sent["X-Rerank-Key"] ? "The service key was not accepted. Check it." : "This service needs its key.";
    return askFor("key", fault);
  }
  if (status === 401 && sent.Authorization) return askFor("secret", "Elasticsearch did not accept this login. Check it.");
  if (status === 401) return askFor("user", "Sign in to Elasticsearch to search this index.");
  return status === 403 && message.includes("privilege") ? askFor("user", message) : new Error(message);
}

export async function call(path, body, signal) {
  const sent = credentials();
  const late = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
  const request = {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...sent },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any(signal ? [signal, late] : [late]),
  };
  const response = await fetch(path, request).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (late.aborted) {
    throw new Error(`The service did not answer in ${PATIENCE_SECONDS} seconds. Check its load, and ask again.`);
  }
  if (!response) throw new Error("The request did not reach the service. Check that it is running.");
  if (!response.ok || !reply) {
    throw refusal(response.status, reply?.message ?? `The service's reply (${response.status}) cannot be read.`, sent);
  }
  byId("login").hidden = true;
  byId("change-login").hidden = !Object.keys(sent).length;
  return { reply, timings: response.headers.get("Server-Timing") ?? "" };
}
