package browsertest

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"

	"github.com/chromedp/chromedp"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

const (
	names  = "#rows .open"
	states = "#rows .pill"
)

func figureOf(state string) string { return fmt.Sprintf(`#figures div:has([href$="%s"]) dd`, state) }

func (s *QueueSuite) TestFailuresAreCountedGroupedAndRetried(c *check.C) {
	s.start(c)
	s.submit("--run genome",
		`{"name": "fine", "command": "true"}`,
		`{"name": "first", "command": "test -e mended"}`,
		`{"name": "second", "command": "test -e mended"}`,
		`{"name": "crash", "command": "kill -SEGV $$"}`,
		`{"name": "astray", "command": "true", "queue": "nowhere"}`,
		`{"name": "merge", "command": "true", "after": "first"}`)
	s.awaitAllFinished()
	s.signIn(c, "")
	s.expectTexts("#runs .run-name", "genome")
	s.expectText(figureOf("failed"), "4")
	s.expectTexts("#runs .count", "1 succeeded", "4 failed", "1 skipped")
	s.expect(`$$("#runs .bar span").map((e) => e.className + e.style.flexGrow)`, []string{"succeeded1", "failed4", "skipped1"})
	s.expectTexts("#runs .cause", "2 × exit 1", "1 × refused", "1 × signal")
	s.screenshot("runs")

	s.click(`#figures a[href$="failed"]`)
	s.expectTexts(names, "astray", "crash", "second", "first")
	s.expectTexts(states, "Failed", "Failed", "Failed", "Failed")
	s.expectTexts("#rows .cause", "refused", "signal", "exit 1", "exit 1")

	s.back()
	s.click("#runs .cause")
	s.expectTexts(names, "second", "first")
	s.write("mended", "")
	s.click("#selection [name=retry]")
	s.expectText("#confirm-title", "Retry 2 tasks?")
	s.fillIn("#confirm [name=memory]", "lots")
	s.click("#confirm-yes")
	s.expectWithin("#confirm-error", "lots")
	s.fillIn("#confirm [name=memory]", "300M")
	s.expectText("#confirm-error", "")
	s.screenshot("retry")
	s.click("#confirm-yes")
	s.expectText("#done", "Retried 2 tasks, and brought back 1.")
	s.expectTexts("#run .count", "4 succeeded", "2 failed")
	s.expectTexts("#run .cause", "1 × refused", "1 × signal")
	c.Check(strings.Join(s.run("list --json --name first"), " "), check.Matches, `.*"number":2,"memory":314572800.*`)
}

func (s *QueueSuite) TestAFailedTaskShowsItsErrorCommandAndEveryAttempt(c *check.C) {
	s.start(c)
	s.write("align.sh", `echo x >>tries; printf '\033[1;31merror\033[0m: try %s\n1%%\r99%%\033[K\n' $(wc -l <tries) >&2
		test -e mended && echo aligned`)
	id := s.run("submit --name align --retries 1 --memory 200M -- sh align.sh 'a b'")[0]
	s.awaitAllFinished()
	s.signIn(c, "view=tasks")
	s.click(names)
	s.expectText("#detail-title", "align")
	s.expectWithin("#explanation .sentence", "with exit code 1.")
	s.expectText("#explanation .command", "sh align.sh 'a b'")
	s.expectWithin("#explanation .facts", "Directory"+s.home)
	s.expectText("#streams .stderr pre", "error: try 2\n99%\n")
	s.expectTexts("#streams .ink-red.bold", "error")
	s.expect(`$$(".attempts li").length`, 2)
	s.screenshot("failed-task")
	s.click(`#attempt-tabs [value="1"]`)
	s.expectText("#streams .stderr pre", "error: try 1\n99%\n")

	s.signInWith(c, s.managementToken(), "task="+id)
	s.expectText("#streams .stderr pre", "error: try 2\n99%\n")
	s.expectWithin("#explanation .facts", "Not shown to the management token")
	s.expect(`$$("#attempt-tabs button").length`, 0)
	s.screenshot("management-token")
	s.signIn(c, "task="+id)
	s.expectText("#detail-title", "align")

	s.write("mended", "")
	s.click("#detail [name=retry]")
	s.expectText("#confirm-yes", "Retry it")
	s.expectText("#confirm-title", "Retry align?")
	s.click("#confirm-yes")
	s.expectText("#explanation .pill", "Succeeded")
	s.click(`#attempt-tabs [value="3"]`)
	s.expectText("#streams .stdout pre", "aligned\n")
	c.Check(s.run("list --quiet --state succeeded"), check.DeepEquals, []string{id})
}

func (s *QueueSuite) TestTheFilterIsThatOfList(c *check.C) {
	s.start(c)
	s.submit("",
		`{"name": "align-1", "command": "echo bwa mem", "tags": ["cohort=blue"]}`,
		`{"name": "align-2", "command": "exit 3", "tags": ["cohort=green"]}`,
		`{"name": "call", "command": "echo gatk", "queue": "later"}`)
	s.await(1, "--state unfinished")
	s.signIn(c, "view=tasks")
	s.expectTexts("#rows .tag", "cohort=green", "cohort=blue")
	for _, row := range []struct {
		field, value string
		want         []string
	}{
		{"search", "BLUE", []string{"align-1"}},
		{"search", "bwa mem", []string{"align-1"}},
		{"tag", "cohort=green", []string{"align-2"}},
		{"name", "align*", []string{"align-2", "align-1"}},
		{"reason", "exit 3", []string{"align-2"}},
		{"state", "unfinished", []string{"call"}},
		{"queue", "normal", []string{"align-2", "align-1"}}, // The default queue, which they did not name.
	} {
		s.fillIn(fmt.Sprintf("#filter [name=%s]", row.field), row.value)
		s.expectTexts(names, row.want...)
		s.expect(`$$("#rows code").map((e) => e.textContent).reverse()`, s.run(fmt.Sprintf("list --quiet --%s '%s'", row.field, row.value)))
		// Back undoes a filter, and stays on the page.
		s.back()
		s.expectTexts(names, "call", "align-2", "align-1")
		s.expect(fmt.Sprintf(`$("#filter [name=%s]").value`, row.field), "")
	}
	s.click("#rows .tag")
	s.expectTexts(names, "align-2")
	s.goTo("state=finito")
	s.expectWithin("#no-rows", "finito")
}

func (s *QueueSuite) TestARestartKeepsAgesAndJobs(c *check.C) {
	s.start(c)
	ids := s.submit("", `{"name": "done", "command": "true"}`, `{"name": "long", "command": "sleep 600"}`, `{"name": "pends", "command": "true", "queue": "later"}`)
	s.await(1, "--state succeeded")
	s.await(1, "--state running")
	s.await(1, "--state submitted")
	s.signIn(c, "view=tasks")
	s.expect(`$$("#rows td:last-child").filter((e) => e.textContent).length`, 3)
	const agesAndJobs = `JSON.stringify([...document.querySelectorAll("#rows tr")].map((row) => [row.querySelector("time").dateTime, row.lastChild.textContent]))`
	before, err := chromedp.Run(s.tab, chromedp.Evaluate[string](agesAndJobs))
	c.Assert(err, check.IsNil)

	s.killService()
	s.expectText("#health", "No contact")
	s.serve()
	s.expectText("#health", "Healthy")
	s.do(chromedp.Reload())
	s.expect(agesAndJobs, before)
	s.goTo("task=" + ids[0])
	var rows [][]string
	c.Assert(json.Unmarshal([]byte(before), &rows), check.IsNil)
	s.expectWithin(".attempts", "job "+rows[2][1]+", queue normal, on node")
}

func (s *QueueSuite) TestAllCountsAgreeWhileWorkMoves(c *check.C) {
	s.start(c)
	s.submit("--queue later", numbered(30, `{"name": "t%d", "command": "sleep 0.3", "cpus": 4}`)...)
	s.await(30, "--state submitted")
	s.signIn(c, "")
	s.expectText(figureOf("submitted"), "30")
	// From here on, every drawing of the page is checked.
	s.expect(`(window.faults = [], window.seen = new Set(), new MutationObserver(() => {
		const sum = (selector) => $$(selector).reduce((n, e) => n + Number(e.textContent), 0);
		const [all, top, reasons] = [sum("#figures dd"), sum("#figures div:nth-child(-n+3) dd"), sum("#waits b")];
		seen.add(top);
		if (all !== 30 || top !== reasons) faults.push({ all, top, reasons });
	}).observe($("main"), { subtree: true, childList: true, characterData: true }),
		setInterval(() => document.dispatchEvent(new Event("outdated")), 700), true)`, true)
	c.Assert(s.cluster.SetQueue("later", fakelsf.QueueOpen), check.IsNil)
	s.expect(`[...seen].some((n) => n < 30)`, true)
	s.expectText(figureOf("succeeded"), "30")
	s.expect(`faults`, []string{})
}

func (s *QueueSuite) TestCancelNamesTheTaskAndWhatItSkips(c *check.C) {
	s.start(c)
	ids := s.submit("",
		`{"name": "index", "command": "sleep 600"}`,
		`{"name": "align", "command": "true", "after": "index"}`,
		`{"name": "call", "command": "true", "after": "align"}`)
	s.await(1, "--state running")
	s.signIn(c, "view=tasks")
	s.expectText("#rows tr:nth-child(2) .said", "It waits for task index to succeed.")
	s.click("#rows tr:nth-child(2) .open")
	s.expectTexts(".neighbours a", "index", "call")
	s.click("#explanation .sentence a")
	s.expectText("#detail-title", "index")
	s.expectWithin("#explanation .facts", ids[0])

	s.click("#detail [name=cancel]")
	s.expectText("#confirm-text strong", "2 tasks that come after it will be skipped")
	s.expectText("#confirm-title", "Cancel index?")
	s.expectTexts("#confirm-text li", "align", "call")
	s.screenshot("cancel")
	s.cluster.Inject("bkill", 1000, fakelsf.Fault{Kind: fakelsf.Lie})
	s.click("#confirm-yes")
	s.expectText("#explanation .pill", "Cancelling")
	s.expectText("#rows tr:last-child .pill", "Cancelling")
	s.cluster.ClearFaults()
	s.expectTexts(states, "Skipped", "Skipped", "Cancelled")
}

func (s *QueueSuite) TestPagesAreSharedAndALaterOneEmptiesIntoTheLast(c *check.C) {
	s.start(c)
	s.run("pause")
	s.submit("", numbered(30, `{"name": "old-%d", "command": "true"}`)...)
	s.submit("", numbered(100, `{"name": "new-%d", "command": "true"}`)...)
	s.signIn(c, "state=queued")
	s.expectText("#range", "1–50")
	s.click("#next")
	s.expectText(names, "new-50")
	s.click("#next")
	s.expectText(names, "old-30")
	place, err := chromedp.Run(s.tab, chromedp.Evaluate[string]("location.hash.slice(1)"))
	c.Assert(err, check.IsNil)

	s.signInWith(c, s.managementToken(), place) // A colleague's tab.
	s.expect(`[$("#range").textContent, $("#rows .open").textContent]`, []string{"101–130", "old-30"})
	s.click("#previous")
	s.expect(`[$("#range").textContent, $("#rows .open").textContent]`, []string{"51–100", "new-50"})
	s.back()
	s.expectText(names, "old-30")

	s.run("cancel --name 'old-*'")
	s.expect(`[$("#range").textContent, $("#rows .open").textContent, $("#next").ariaDisabled]`, []string{"51–100", "new-50", "true"})

	// A selection is all that match, not one page, and no more than were agreed to.
	s.click("#selection [name=cancel]")
	s.expectText("#confirm-title", "Cancel 100 tasks?")
	s.run("submit -- true")
	s.click("#confirm-yes")
	s.expectText("#confirm-error", "Nothing was cancelled: 101 tasks match by now, not 100")
	s.click("#confirm-no")
	s.click("#selection [name=cancel]")
	s.expectText("#confirm-title", "Cancel 101 tasks?")
	s.click("#confirm-yes")
	s.expectText("#no-rows", "Nothing matches.")
	s.await(131, "--state cancelled")
}

func (s *QueueSuite) TestAFrozenServiceIsToldWithinTenSeconds(c *check.C) {
	s.start(c)
	// The page's own timers are summed, since a loaded machine may run them late.
	s.signIn(c, "")
	s.expectText("#health", "Healthy")
	s.expect(`(() => {
		const { timeout } = AbortSignal, { setTimeout: later } = window;
		window.longest = { patience: Infinity, pause: 0 };
		AbortSignal.timeout = (ms) => ((longest.patience = Math.min(longest.patience, ms)), timeout.call(AbortSignal, ms));
		window.setTimeout = (f, ms) => ((f.name === "refreshStatus" && (longest.pause = ms)), later(f, ms));
		return true;
	})()`, true)
	s.expect("longest.pause > 0", true)
	s.signal(syscall.SIGSTOP)
	s.expectText("#health", "No contact")
	s.expect("longest.pause + longest.patience < 10_000", true)
	s.expectWithin("#notices", "The service does not answer. This is how things stood at")
	s.signal(syscall.SIGCONT)
	s.expectText("#health", "Healthy")
}

func (s *QueueSuite) TestARefreshKeepsSelectedText(c *check.C) {
	s.start(c)
	id := s.run("submit --name chatty -- sh -c 'while sleep 0.5; do echo more; done'")[0]
	s.signIn(c, "view=tasks")
	s.expectText(firstID, id)
	s.selectText(firstID)
	s.run("submit --name newer -- true")
	s.expectTexts(states, "Succeeded", "Running")
	s.expect("getSelection().toString()", id)

	s.goTo("task=" + id)
	s.expectWithin("#streams .stdout", "more")
	s.selectText("#streams .stdout pre")
	s.expect("(window.selected = getSelection().toString()).length > 0", true)
	s.run("cancel " + id)
	s.expectText("#explanation .pill", "Cancelled")
	s.expect("getSelection().toString() === selected", true)
}

func (s *QueueSuite) TestEachTokenIsOfferedWhatItAllows(c *check.C) {
	s.start(c)
	failed := s.run("submit -- false")[0]
	s.awaitAllFinished()
	link := s.run("ui")[0]
	s.visit(c, link)
	s.expect(`[$("#app").hidden, location.hash]`, []any{false, ""})
	s.visit(c, link)
	s.expect(`[$("#sign-in").hidden, $("#sign-in-error").textContent !== ""]`, []bool{false, true})

	const offered = `$$("#pause:not([hidden]), #selection button, #detail-actions button").map((e) => e.textContent)`
	const tries = `Promise.all(["cancel", "retry"].map(async (verb) => (await fetch("../manage/v1/page/" + verb + "?name=none",
		{ method: "POST", headers: { Authorization: "Bearer " + sessionStorage.getItem("lsf-dispatch-token") } })).status))`
	for _, row := range []struct {
		token    string
		offered  []string
		statuses []int
	}{
		{s.managementToken(), []string{"Pause", "Cancel…"}, []int{200, 403}},
		{s.run("token create operator --role manage")[0], []string{"Pause", "Retry…", "Cancel…", "Retry…"}, []int{200, 200}},
		{s.run("token create guest --role view")[0], []string{}, []int{403, 403}},
	} {
		s.signInWith(c, row.token, "view=tasks&task="+failed)
		s.expectText("#explanation .pill", "Failed")
		s.expect(offered, row.offered)
		s.expect("(window.statuses ??= ("+tries+".then((all) => (window.statuses = all)), 0))", row.statuses)
	}
	s.expectText("#caller", "guest · view only")
	s.run("token revoke guest")
	s.expectWithin("#sign-in-error", "You were signed out: ")
	s.expectWithin("#sign-in-error", "revoked")
	s.expect(rowCount, 0)
}

func (s *QueueSuite) TestARunHasATimelineAndAPlotOfMemory(c *check.C) {
	s.start(c)
	s.submit("--run genome",
		`{"name": "small", "command": "sleep 1", "memory": "100M"}`,
		`{"name": "large", "command": "sleep 1; exit 2", "memory": "400M", "after": "small"}`)
	s.run("submit --name other -- true")
	s.awaitAllFinished()
	s.signIn(c, "")
	s.click("#runs li:last-child .run-name")
	s.expectTexts("#timeline a text", "small", "large")
	s.expect(`$("#timeline .failed").x.baseVal.value >= $("#timeline .succeeded").x.baseVal.value + $("#timeline .succeeded").width.baseVal.value - 1`, true)
	s.expect(`$$("#memory a title").map((e) => e.textContent.replace(/used .*, /, ""))`, []string{"small: asked for 100 MiB", "large: asked for 400 MiB"})
	s.expect(`Math.round(($("#memory .failed").cx.baseVal.value - $("#memory .equal").x1.baseVal.value) /
		($("#memory .succeeded").cx.baseVal.value - $("#memory .equal").x1.baseVal.value))`, 4)
	s.expect(`$("#memory .failed").dispatchEvent(new MouseEvent("click", { bubbles: true }))`, true)
	s.expectText("#detail-title", "large")
	s.goTo("run=none")
	s.expectText("#run", "The queue has no such run.")
}

func (s *QueueSuite) TestHostileTextOnAPhone(c *check.C) {
	s.start(c)
	hostile := `"'><img src=x onerror=window.ran=1>&amp;#%` + "\u202e" + strings.Repeat("W", 200)
	line, err := json.Marshal(struct {
		Name    string   `json:"name"`
		Tags    []string `json:"tags"`
		Command []string `json:"command"`
	}{hostile, []string{hostile}, []string{"sh", "-c", `echo "$0" >&2; exit 7`, hostile}})
	c.Assert(err, check.IsNil)
	s.submit("", string(line))
	s.awaitAllFinished()
	s.signIn(c, "")
	s.do(chromedp.EmulateViewport(360, 740))
	s.expectInSight("#runs .cause")
	s.expect(fitsWide, true)

	s.click("#runs .cause")
	s.expectText(names, hostile)
	s.expectText(states, "Failed")
	s.expectWithin("#rows .said", "with exit code 7.")
	s.expectInSight(states)
	s.expectInSight("#rows .said")
	s.screenshot("phone")
	s.expect(fitsWide, true)
	s.click("#rows .tag")
	s.expect(`[$("#filter [name=tag]").value, `+rowCount+`]`, []any{hostile, 1})

	s.click(names)
	s.expectText("#streams .stderr pre", hostile+"\n")
	s.expectInSight("#detail [name=retry]")
	s.expect(`$("#detail").scrollWidth <= $("#detail").clientWidth`, true)
	s.expect(`[window.ran ?? 0, $$("body script, img:not([src='icon.svg'])").length]`, []int{0, 0})
}
