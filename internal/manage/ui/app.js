// Signs in, and keeps every part of the page current.

import { forgetToken, getJSON, hasToken, isRefusal, latest, setToken } from "./api.js";
import { refreshChart } from "./chart.js";
import { refreshDetail } from "./detail.js";
import { $, setClock, setText, updateAges } from "./dom.js";
import { showLost, showOverview } from "./overview.js";
import { refreshTable } from "./table.js";
import { sentence } from "./words.js";

const refreshMs = 2000;

// The service's last status; null until signed in.
let status = null;

const refreshStatus = latest(
  () => Promise.all([getJSON("status"), getJSON("avoided-hosts")]),
  ([latestStatus, { hosts }]) => {
    status = latestStatus;
    setClock(status.now);
    $("sign-in").hidden = true;
    $("app").hidden = false;
    showOverview(status, hosts);
  },
  (error) => {
    if (isRefusal(error)) {
      forgetToken();
      if (status) return location.reload(); // Leaves no data on the page.
    }
    if (status) showLost(status, error);
    else askForToken(sentence(error.message) + ".");
  },
);

async function refresh() {
  if (!hasToken()) return;
  await refreshStatus();
  if (status) await Promise.all([refreshChart(), refreshTable(), refreshDetail(status)]);
}

function askForToken(problem) {
  setText($("sign-in-error"), problem);
  $("sign-in").hidden = false;
  $("token").focus();
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("token").value.trim());
  $("token").value = "";
  refresh();
};

$("sign-out").onclick = () => {
  forgetToken();
  location.reload();
};

window.addEventListener("hashchange", () => {
  if (!status) return;
  refreshTable();
  refreshDetail(status);
});
document.addEventListener("acted", refresh);
setInterval(updateAges, 1000);

if (!hasToken()) askForToken("");
// Each round waits for the last, so a slow service gets no pile of requests.
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, refreshMs));
}
