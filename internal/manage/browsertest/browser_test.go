// Package browsertest checks the management API from outside: the page in
// headless Chromium, and the replies against the OpenAPI file.
//
// CHROMIUM names the browser, if it is not "chromium" on PATH. If SCREENSHOTS
// names a directory, pictures of the page are saved there.
package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
)

func Test(t *testing.T) { check.TestingT(t) }

// PageSuite shares one browser. Each test has its own tab and its own service.
type PageSuite struct {
	browser context.Context
	quit    func()

	c       *check.C
	tab     context.Context
	service *managetest.Service
	url     string
	// down makes the service drop every connection.
	down    atomic.Bool
	cleanUp []func()
}

var _ = check.Suite(&PageSuite{})

func (s *PageSuite) SetUpSuite(c *check.C) {
	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium has no sandbox for root.
	)
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), opts...)
	browser, stopBrowser := chromedp.NewContext(allocator)
	s.browser, s.quit = browser, func() { stopBrowser(); stopAllocator() }
	c.Assert(chromedp.Do(s.browser), check.IsNil)
}

func (s *PageSuite) TearDownSuite(*check.C) { s.quit() }

func (s *PageSuite) TearDownTest(*check.C) {
	for _, f := range s.cleanUp {
		f()
	}
	s.cleanUp = nil
}

// open serves a world and loads the page. Whatever the test then does, the
// token must not show in a URL, and the page must not throw or break its policy.
func (s *PageSuite) open(c *check.C, w managetest.World, path string) {
	s.c, s.service = c, managetest.New(w)
	s.down.Store(false)
	opts, _ := s.service.Options()
	opts.SampleInterval = 250 * time.Millisecond
	api := manage.New(opts)
	handler := api.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		c.Check(strings.Contains(r.RequestURI+r.Referer(), managetest.Token), check.Equals, false)
		handler.ServeHTTP(w, r)
	}))
	s.url = server.URL

	tab, closeTab := chromedp.NewContext(s.browser)
	c.Assert(chromedp.Do(tab), check.IsNil)
	ctx, cancel := context.WithTimeout(tab, 3*time.Minute)
	s.tab = ctx
	var wg sync.WaitGroup
	wg.Go(func() { api.Run(ctx) })
	messages := chromedp.Console(ctx)
	wg.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.Type == chromedp.ConsoleException || m.Type == "error") {
				c.Errorf("the browser's console says: %s", m.Text)
			}
		}
	})
	s.cleanUp = []func(){cancel, wg.Wait, closeTab, server.Close}
	s.do(chromedp.EmulateViewport(1360, 900), chromedp.Navigate(server.URL+path))
}

func (s *PageSuite) signIn(c *check.C, w managetest.World, path string) {
	s.open(c, w, path)
	s.expect("document.activeElement.id", "token")
	s.press(managetest.Token + kb.Enter)
	s.expect(`$("#app").hidden`, false)
}

func (s *PageSuite) do(steps ...chromedp.Action[chromedp.Void]) {
	s.c.Assert(chromedp.Do(s.tab, steps...), check.IsNil)
}

func (s *PageSuite) press(keys string) { s.do(chromedp.KeyEvent(keys)) }

// pressSlash sends the key and its character as one event, as a keyboard does,
// so that the page can keep the character out of the search box.
func (s *PageSuite) pressSlash() {
	_, err := chromedp.Call(s.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	s.c.Assert(err, check.IsNil)
}

func (s *PageSuite) click(selector string) {
	s.expect(fmt.Sprintf("$(%q).checkVisibility()", selector), true)
	s.expect(fmt.Sprintf("($(%q).click(), true)", selector), true)
}

// expect waits until a JavaScript expression, which may use $ and $$, has a value.
func (s *PageSuite) expect(expression string, value any) {
	want, err := json.Marshal(value)
	s.c.Assert(err, check.IsNil)
	script := fmt.Sprintf(`{
		const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
		const got = JSON.stringify(%s);
		got === JSON.stringify(%s) ? "" : "got " + got;
	}`, expression, want)
	var fault string
	for deadline := time.Now().Add(40 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if fault, err = chromedp.Run(s.tab, chromedp.Evaluate[string](script)); err == nil && fault == "" {
			return
		}
	}
	s.c.Fatalf("%s: want %s, %.500s (error: %v)", expression, want, fault, err)
}

func (s *PageSuite) expectText(selector, text string) {
	s.expect(fmt.Sprintf("$(%q).textContent", selector), text)
}

func (s *PageSuite) expectWithin(selector, text string) {
	s.expect(fmt.Sprintf("$(%q).textContent.includes(%q) || $(%[1]q).textContent", selector, text), true)
}

func (s *PageSuite) useTheme(theme string) {
	_, err := chromedp.Call(s.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	s.c.Assert(err, check.IsNil)
}

func (s *PageSuite) screenshot(name string) {
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	png, err := chromedp.Run(s.tab, chromedp.CaptureScreenshot())
	s.c.Assert(err, check.IsNil)
	s.c.Assert(os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644), check.IsNil)
}
