// Signs in, watches the service's status, and starts the views that fit its upstream.

import { forgetToken, getJSON, hasToken, isRefusal, redeem, setToken } from "./api.js";
import * as arvados from "./arvados/views.js";
import { $, setText } from "./dom.js";
import { setClock, updateAges } from "./parts.js";
import { go, readPlace } from "./place.js";
import * as queue from "./queue/views.js";
import { showLost, showService } from "./service.js";
import { refreshAll } from "./watch.js";
import { sentence } from "./words.js";

// Together these tell of a frozen service within eight seconds.
const pauseMs = 2000, patienceMs = 6000;
// Why the last token stopped working, kept across the reload that clears the page.
const farewellKey = "lsf-dispatch-farewell";

// The service's last status; null until signed in.
let status = null;
let isLost = false, timer, latest;

async function refreshStatus() {
  clearTimeout(timer);
  latest?.abort();
  if (!hasToken() || document.hidden) return;
  const mine = (latest = new AbortController());
  const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(patienceMs)]);
  await Promise.all([getJSON("status", {}, signal), getJSON("avoided-hosts", {}, signal)])
    .then(([fresh, { hosts }]) => show(fresh, hosts), (error) => mine.signal.aborted || fail(error))
    .catch(reportError);
  if (!mine.signal.aborted) timer = setTimeout(refreshStatus, pauseMs);
}

function show(fresh, hosts) {
  const views = fresh.upstream === "arvados" ? arvados : queue, isFirst = !status;
  status = fresh;
  setClock(status.now);
  $("sign-in").hidden = true;
  $("app").hidden = false;
  showService(status, hosts);
  if (isFirst) views.start();
  views.showStatus(status);
  if (isLost) {
    isLost = false;
    refreshAll();
  }
}

function fail(error) {
  if (isRefusal(error)) {
    if (status) return signOut(`You were signed out: ${error.message}.`);
    forgetToken();
  }
  if (!status) return askForToken(`${sentence(error.message)}.`);
  isLost = true;
  showLost(status, error);
}

// signOut reloads, which leaves no data on the page.
function signOut(why) {
  forgetToken();
  if (why) sessionStorage.setItem(farewellKey, why);
  location.reload();
}

function askForToken(problem) {
  setText($("sign-in-error"), problem);
  $("sign-in").hidden = false;
  $("token").focus();
}

// followSignInLink first takes the code out of the address and the history.
async function followSignInLink() {
  const code = readPlace()["sign-in"];
  if (!code) return;
  go({ "sign-in": "" }, { replace: true });
  try {
    setToken(await redeem(code));
  } catch (error) {
    if (!hasToken()) sessionStorage.setItem(farewellKey, `${sentence(error.message)}.`);
  }
  if (!$("sign-in").hidden || status) location.reload(); // The link was opened in a tab that was in use.
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("token").value.trim());
  $("token").value = "";
  refreshStatus();
};
$("sign-out").onclick = () => signOut();

await followSignInLink();
window.addEventListener("hashchange", followSignInLink);
document.addEventListener("outdated", refreshStatus);
document.addEventListener("visibilitychange", refreshStatus);
setInterval(updateAges, 1000);

if (!hasToken()) askForToken(sessionStorage.getItem(farewellKey) ?? "");
sessionStorage.removeItem(farewellKey);
refreshStatus();
