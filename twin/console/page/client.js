// The API client. In a report, the responses are embedded in the page.
"use strict";

const toQuery = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== ""));

function toRequestPath(path, params = {}) {
  const [base, query] = path.split("?"), merged = toQuery({ ...Object.fromEntries(new URLSearchParams(query)), ...params });
  merged.sort();
  return merged.size ? `${base}?${merged}` : base;
}

const embeddedResponses = $("saved") &&
  new Map(Object.entries(JSON.parse($("saved").textContent)).map(([path, response]) => [toRequestPath(path), response]));
const responseCache = new Map();
const MAX_CACHED_RESPONSES = 200, REQUEST_TIMEOUT_MS = 30e3;

// A GET request, cached until the run's data changes. Do not modify the result.
function fetchJson(path, params) {
  const requestPath = toRequestPath(path, params);
  if (!responseCache.has(requestPath)) {
    if (responseCache.size >= MAX_CACHED_RESPONSES) responseCache.delete(responseCache.keys().next().value);
    const response = requestJson(requestPath);
    responseCache.set(requestPath, response);
    response.catch(() => responseCache.delete(requestPath));
  }
  return responseCache.get(requestPath);
}

// With `body`, a POST request. An error has `isNetworkError` if there was no response, and `isUnauthorized` for a 401.
async function requestJson(path, { body, token = sessionStorage.token ?? "", timeoutMs = REQUEST_TIMEOUT_MS } = {}) {
  if (embeddedResponses) {
    const response = embeddedResponses.get(path) ?? embeddedResponses.get(path.split("?")[0]);
    if (response === undefined) throw new Error("this report does not include that data");
    return response;
  }
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { headers, signal: AbortSignal.timeout(timeoutMs), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw Object.assign(new Error("the console's server does not answer"), { isNetworkError: true });
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: `the server answered with HTTP status ${response.status}` }));
  throw Object.assign(new Error(typeof detail === "string" ? detail : "the request is invalid"), { isUnauthorized: response.status === 401 });
}
