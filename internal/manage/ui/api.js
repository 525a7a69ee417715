// Calls the management API. The token lives in this tab's storage, and travels only in a header.

const root = "../manage/v1/";
const tokenKey = "lsf-dispatch-token";
const readTimeoutMs = 60_000;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);
export const forgetToken = () => sessionStorage.removeItem(tokenKey);

// isRefusal reports whether an error means that the token is no good.
export const isRefusal = (error) => ["no_token", "wrong_token", "disabled"].includes(error.cause);

// In a query, a list is a repeated parameter, and what is empty is left out.
export const getJSON = (path, query, signal = AbortSignal.timeout(readTimeoutMs)) =>
  call(path, query, { signal: AbortSignal.any([signal, AbortSignal.timeout(readTimeoutMs)]) });
export const post = (path, query) => call(path, query, { method: "POST" });

// redeem trades the code of a sign-in link for a token.
export const redeem = async (code) => (await call("sign-in", {}, { method: "POST" }, code)).token;

export const encode = (query) => new URLSearchParams(Object.entries(query)
  .flatMap(([name, values]) => [values].flat().filter(Boolean).map((value) => [name, value])));

// call returns the reply's JSON. Its error has the service's cause, or is marked as unanswered.
async function call(path, query = {}, options, token = sessionStorage.getItem(tokenKey) ?? "") {
  // A header holds bytes, so the token goes as its UTF-8.
  const headers = { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
  let response, body;
  try {
    response = await fetch(`${root}${path}?${encode(query)}`, { ...options, headers });
    body = response.headers.get("Content-Type")?.startsWith("application/json") ? await response.json() : {};
  } catch {
    throw unanswered("the service does not answer");
  }
  if (response.ok) return body;
  // Without a cause, the answer is a proxy's.
  throw body.cause ? new Error(body.error, { cause: body.cause }) : unanswered(`the service answered ${response.status}`);
}

const unanswered = (message) => Object.assign(new Error(message), { unanswered: true });
