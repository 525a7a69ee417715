// Calls the management API. The token lives in this tab's storage, and travels only in a header.

const root = "../manage/v1/";
const tokenKey = "lsf-dispatch-token";
const readTimeoutMs = 30_000;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);
export const forgetToken = () => sessionStorage.removeItem(tokenKey);

// isRefusal reports whether an error means that the token is no good.
export const isRefusal = (error) => ["no_token", "wrong_token", "disabled"].includes(error.cause);

export const containerPath = (id) => `containers/${encodeURIComponent(id)}`;

export const getJSON = async (path, query) => (await get(path, query)).json();
export const getText = async (path, query) => (await get(path, query)).text();
export const post = (path) => call(path, { method: "POST" });

function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return call(`${path}?${given}`, { signal: AbortSignal.timeout(readTimeoutMs) });
}

async function call(path, options) {
  // A header holds bytes, so the token goes as its UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(tokenKey) ?? ""));
  const response = await fetch(root + path, { ...options, headers: { Authorization: `Bearer ${token}` } }).catch(() => {
    throw new Error("the service does not answer");
  });
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Error(body.error ?? `the service answered ${response.status}`, { cause: body.cause });
  }
  return response;
}

// latest wraps a load so that only the newest call's result is shown: a slow
// reply must never replace the one for what the user asked since.
export function latest(load, show, fail) {
  let calls = 0;
  return async () => {
    const mine = ++calls;
    try {
      const result = await load();
      if (mine === calls) show(result);
    } catch (error) {
      if (mine === calls) fail(error);
    }
  };
}
