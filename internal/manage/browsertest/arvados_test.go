package browsertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	firstID  = "#rows code"
	rowCount = `$$("#rows tr").length`
	focused  = "document.activeElement.textContent"
	fitsWide = "document.documentElement.scrollWidth <= innerWidth"
)

// ArvadosSuite gives each test a service of its own, held in memory.
type ArvadosSuite struct {
	visitor
	service *managetest.Service
	url     string
	// down makes the service drop every connection.
	down atomic.Bool
}

var _ = check.Suite(&ArvadosSuite{})

// open serves a world and loads the page. The token must never show in a URL.
func (s *ArvadosSuite) open(c *check.C, w managetest.World, path string) {
	s.service = managetest.New(w)
	s.down.Store(false)
	opts, _ := s.service.Options()
	opts.About.Upstream, opts.SampleInterval = "arvados", 250*time.Millisecond
	api := manage.New(opts)
	handler := api.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		c.Check(strings.Contains(r.RequestURI+r.Referer(), managetest.Token), check.Equals, false)
		handler.ServeHTTP(w, r)
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { api.Run(ctx) })
	s.url, s.cleanUp = server.URL, append(s.cleanUp, server.Close, wg.Wait, cancel)
	s.visit(c, server.URL+path)
}

func (s *ArvadosSuite) signIn(c *check.C, w managetest.World, path string) {
	s.open(c, w, path)
	s.pasteToken(managetest.Token)
}

func (s *ArvadosSuite) TestSignInAndOut(c *check.C) {
	s.open(c, managetest.Busy(5), "/")
	s.expect("document.activeElement.id", "token")
	s.press("wröng" + kb.Enter)
	s.expectText("#sign-in-error", "That is not the management token.")
	s.expect(rowCount, 0)
	s.screenshot("sign-in")

	s.press(managetest.Token + kb.Enter)
	s.expect(rowCount, 5)
	s.expect("[location.href, localStorage.length, document.cookie]", []any{s.url + "/ui/", 0, ""})
	s.expect(`performance.getEntriesByType("resource").filter((r) => !r.name.startsWith(location.origin + "/"))`, []string{})
	s.do(chromedp.Reload())
	s.expect(rowCount, 5)

	s.click("#sign-out")
	s.expect(`[$("#sign-in").hidden, sessionStorage.length, `+rowCount+`]`, []any{false, 0, 0})
}

func (s *ArvadosSuite) TestHealthAndItsCause(c *check.C) {
	s.signIn(c, managetest.Busy(40), "/ui/")
	s.expectText("#health", "Healthy")
	s.expect(`$$("#figures dd:not(.muted)").slice(0, 3).map((e) => e.textContent)`, []string{"8", "16", "8"})
	s.expect(`$$("#waits a").map((e) => e.textContent)`, []string{"The job is held8", "The cluster is busy8", "In line8"})

	s.service.With(func(w *managetest.World) {
		w.Status.Problems = []dispatch.Explanation{{
			Reason: dispatch.ReasonSiteFault, Sentence: "LSF refuses every job.",
			Quote: "shrot: No such queue. Job not submitted.", Help: "Check the queue in the bsub template.",
		}}
	})
	s.expectText("#health", "Unhealthy")
	s.expectText("#notices blockquote", "shrot: No such queue. Job not submitted.")
	s.expectText("#notices .help", "Check the queue in the bsub template.")
	s.screenshot("unhealthy")

	s.down.Store(true)
	s.expectText("#health", "No contact")
	s.expect(rowCount, 40)
	s.service.With(func(w *managetest.World) { w.Status.Problems = nil })
	s.down.Store(false)
	s.expectText("#health", "Healthy")
}

func (s *ArvadosSuite) TestStandbyUntilItTakesOver(c *check.C) {
	s.signIn(c, managetest.World{Status: dispatch.Status{Standby: true}}, "/ui/")
	s.expectText("#health", "Standby")
	s.expectTexts("#notices strong", "Standby")
	s.expectText("#no-rows", "Nothing here yet.")
	s.screenshot("standby")

	s.service.With(func(w *managetest.World) { *w = managetest.Busy(5) })
	s.expect(`[$("#health").textContent, $("#notices").textContent, `+rowCount+`]`, []any{"Healthy", "", 5})
}

func (s *ArvadosSuite) TestFiguresCountWhatTheyList(c *check.C) {
	w := managetest.Busy(40)
	w.Status.Jobs[queue.Pending] = 151 // The snapshot of jobs is older than the containers.
	s.signIn(c, w, "/ui/")
	s.expectTexts("#waits b", "8", "8", "8")
	s.expectText("#figures div:nth-child(2) dd", "16")
	s.click(`#figures a[href$="locked"]`)
	s.expect(rowCount, 16)
}

func (s *ArvadosSuite) TestASharedLaterPageLeadsBackAndEmptiesIntoTheLast(c *check.C) {
	s.signIn(c, managetest.Busy(800), "/ui/#state=running&page=4&after="+managetest.ID(745))
	s.expectText("#range", "151–160")
	s.click("#previous")
	s.expect(`[$("#range").textContent, $("#rows code").textContent]`, []string{"101–150", managetest.ID(500)})

	s.service.With(func(w *managetest.World) { w.Containers = w.Containers[:400] })
	s.expect(`[`+rowCount+`, $("#rows tr:last-child code").textContent, $("#next").ariaDisabled]`, []any{50, managetest.ID(395), "true"})
}

func (s *ArvadosSuite) TestChart(c *check.C) {
	s.signIn(c, managetest.Busy(40), "/ui/")
	const lines = `[...new Set($$("#chart path.line").map((e) => e.classList[1]))]`
	s.expect(lines, []string{"running", "pending"})
	s.click("#legend button:last-child")
	s.expect(lines, []string{"running", "pending", "queued"})
	s.do(chromedp.Focus("#chart"))
	s.press(kb.ArrowLeft)
	s.expectWithin("#readout", "8 running, 16 pending, 8 queued")
}

func (s *ArvadosSuite) TestHundredThousandContainers(c *check.C) {
	s.signIn(c, managetest.Busy(100_000), "/ui/")
	s.expect(rowCount, 50)
	s.expect(`$$("*").length < 1500`, true)
	s.click("#next")
	s.expectText("#range", "51–100")
	s.expectText(firstID, managetest.ID(50))

	s.click(`#waits a[href$="job_held"]`)
	s.expectText(firstID, managetest.ID(2))
	s.expectText("#range", "1–50")
	s.expect(`$("[name=reason]").value`, "job_held")
	s.back()
	s.expectText(firstID, managetest.ID(50))

	s.click(`#figures a[href$="queued"]`)
	s.expectText(firstID, managetest.ID(4))
	s.click("#clear")
	s.expectText(firstID, managetest.ID(0))

	s.pressSlash()
	s.press("sample 99998")
	s.expectText(firstID, managetest.ID(99998))
	s.expect(`[`+rowCount+`, $("#next").ariaDisabled]`, []any{1, "true"})
	s.press("x")
	s.expectText("#no-rows", "Nothing matches.")
	s.click("#clear")
	s.expect(rowCount, 50)
}

func (s *ArvadosSuite) TestKeyboardAlone(c *check.C) {
	s.signIn(c, managetest.Busy(10), "/ui/")
	s.expect(rowCount, 10)
	s.pressSlash()
	s.press(kb.ArrowDown + kb.ArrowDown + kb.ArrowDown + kb.ArrowUp)
	s.expect(focused, "align sample 1")

	// A refresh that redraws the table leaves the focus where it was.
	s.service.With(func(w *managetest.World) { w.Containers[1].Name = "renamed" })
	s.expect(focused, "renamed")

	s.press(kb.Enter)
	s.expectText("#detail-title", "renamed")
	s.expect(`$$(".timeline .sentence").map((e) => e.textContent)`, []string{"More urgent work goes first.", "Its job waits for a free slot."})
	s.do(chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(kb.ModifierShift)))
	s.expect(focused, "Cancel…")
	s.press(kb.Enter)
	s.expect(focused, "Go back")
	s.press(kb.Tab + kb.Enter)
	s.expectText("#explanation .pill", "Cancelled")
	s.expectText("#rows tr:nth-child(2) .pill", "Cancelled")

	s.press(kb.Escape)
	s.expect(`[$("#detail").open, location.hash, `+focused+`]`, []any{false, "", "renamed"})
}

func (s *ArvadosSuite) TestLinkToOneContainer(c *check.C) {
	s.signIn(c, managetest.Busy(10), "/ui/#state=running&container="+managetest.ID(0))
	s.expect(rowCount, 2)
	s.expectWithin("#explanation", "4 CPUs, 8 GiB memory")
	s.expectWithin("#explanation", "4611686018427387905")
	s.screenshot("detail")

	s.goTo("container=task-000003")
	s.expectWithin("#past", "Ended on node02, memory limit, exit code 130, peak memory 9 GiB")
	s.expectTexts("#detail-actions button")
	s.goTo("container=other")
	s.expectText("#detail-error", "No such container")
}

func (s *ArvadosSuite) TestActions(c *check.C) {
	w := managetest.Busy(5)
	w.Fault = errors.New("disk full")
	s.signIn(c, w, "/ui/")
	s.click("#pause")
	s.click("#confirm-yes")
	s.expectText("#confirm-error", "Cannot pause: disk full")
	s.screenshot("confirm")
	s.service.With(func(w *managetest.World) { w.Fault = nil })
	s.click("#confirm-yes")
	s.expect(`[$("#health").textContent, $("#confirm").open]`, []any{"Paused", false})

	s.click("#pause")
	s.click("#confirm-no")
	c.Check(s.service.Status().Paused, check.Equals, true)
	s.click("#pause")
	s.click("#confirm-yes")
	s.expectText("#health", "Healthy")

	s.click("#hosts button")
	s.click("#confirm-yes")
	s.expect(`$("#hosts-card").hidden`, true)
	c.Check(s.service.AvoidedHosts(), check.HasLen, 0)
}

func (s *ArvadosSuite) TestHostileTextStaysText(c *check.C) {
	hostile := `"'><img src=x onerror=window.ran=1><script>window.ran=1<` + `/script>&amp;${1}{{1}}` + "\u202e" + strings.Repeat("W", 300)
	const id = `<b id="x">?#%&`
	why := dispatch.Explanation{Reason: dispatch.ReasonPending, Sentence: hostile, Quote: hostile, Help: hostile}
	w := managetest.Busy(1)
	w.Containers[0] = dispatch.Detail{
		Summary:  dispatch.Summary{ID: id, Name: hostile, State: dispatch.Locked, Explanation: why, Queue: hostile, Host: hostile, JobID: hostile},
		Jobs:     []queue.Job{{ID: hostile, Phase: queue.Pending, Text: hostile, Host: hostile}},
		Timeline: []dispatch.Event{{State: dispatch.Locked, Explanation: why}},
	}
	w.Status.Problems, w.Hosts[0].Host = []dispatch.Explanation{why}, hostile
	s.signIn(c, w, "/ui/")
	for _, selector := range []string{"#rows .open", "#rows td:last-child", "#notices blockquote", "#hosts b"} {
		s.expectText(selector, hostile)
	}
	s.expect(fitsWide, true)
	s.screenshot("hostile")

	s.click("#rows .open")
	for _, selector := range []string{"#detail-title", "#explanation .help", ".timeline blockquote"} {
		s.expectText(selector, hostile)
	}
	s.expect(`$("#detail").scrollWidth <= $("#detail").clientWidth`, true)
	s.click("#detail [name=cancel]")
	s.expectText("#confirm-title", "Cancel "+hostile+"?")
	s.click("#confirm-yes")
	s.expectText("#explanation .pill", "Cancelled")
	s.expect(`[window.ran ?? 0, $$("body script, #x, img:not([src='icon.svg'])").length]`, []int{0, 0})
}

// contrast is the least WCAG ratio of any colour of text to any background.
const contrast = `(() => {
	const luminance = (name) => {
		const hex = getComputedStyle(document.body).getPropertyValue(name).slice(1);
		const channels = (hex.length === 3 ? hex.replace(/./g, "$&$&") : hex).match(/../g).map((v) => parseInt(v, 16) / 255);
		const [r, g, b] = channels.map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	return Math.min(...["--ink", "--muted", "--blue", "--amber", "--green", "--red", "--grey", "--magenta", "--cyan"].flatMap((text) =>
		["--page", "--card"].map((back) => Math.max(luminance(text) / luminance(back), luminance(back) / luminance(text)))));
})()`

func (s *ArvadosSuite) TestLightDarkAndNarrow(c *check.C) {
	s.signIn(c, managetest.Busy(40), "/ui/")
	s.expect(`$$("#chart path").length > 0`, true)
	for theme, background := range map[string]string{"light": "rgb(244, 245, 248)", "dark": "rgb(14, 17, 23)"} {
		s.useTheme(theme)
		s.expect("getComputedStyle(document.body).backgroundColor", background)
		s.expect(fmt.Sprintf("%s >= 4.5 || %[1]s", contrast), true)
		s.screenshot(theme)
	}
	s.do(chromedp.EmulateViewport(390, 900))
	s.expect(fitsWide, true)
	s.expectInSight("#rows tr:nth-child(4) .pill")
	s.expectInSight("#rows tr:nth-child(4) .said")
	s.expect(`$("#sign-out").offsetTop < $("#pause").offsetTop + $("#pause").offsetHeight`, true)
	s.screenshot("narrow")
}
