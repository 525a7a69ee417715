// Package browsertest checks the management API from outside: the page in
// headless Chromium, and the replies against the OpenAPI file. For Arvados the
// page meets a service held in memory; for the built-in queue, the built program.
//
// CHROMIUM names the browser, if it is not "chromium" on PATH. If SCREENSHOTS
// names a directory, pictures of the page are saved there.
package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

// browser is shared by all tests.
var browser context.Context

func Test(t *testing.T) {
	startBrowser(t)
	check.TestingT(t)
}

func startBrowser(t testing.TB) {
	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")),
		chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium has no sandbox for root.
	)
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stopAllocator)
	var stopBrowser func()
	browser, stopBrowser = chromedp.NewContext(allocator)
	t.Cleanup(stopBrowser)
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
}

// visitor is what the suites share: a tab for each test, and ways to use it.
type visitor struct {
	c       *check.C
	tab     context.Context
	cleanUp []func()
	// patience is how long expect waits, if not the usual time.
	patience time.Duration
}

func (s *visitor) TearDownTest(*check.C) {
	for _, f := range slices.Backward(s.cleanUp) {
		f()
	}
	s.cleanUp = nil
}

// visit loads an address in a new tab. Whatever the test then does, the page
// must not throw or break its policy.
func (s *visitor) visit(c *check.C, address string) {
	tab, closeTab := chromedp.NewContext(browser)
	c.Assert(chromedp.Do(tab), check.IsNil)
	ctx, cancel := context.WithTimeout(tab, 5*time.Minute)
	s.c, s.tab = c, ctx
	var wg sync.WaitGroup
	messages := chromedp.Console(ctx)
	wg.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.Type == chromedp.ConsoleException || m.Type == "error") {
				c.Errorf("the browser's console says: %s", m.Text)
			}
		}
	})
	s.cleanUp = append(s.cleanUp, closeTab, wg.Wait, cancel)
	s.do(chromedp.EmulateViewport(1360, 900), chromedp.Navigate(address))
}

func (s *visitor) pasteToken(token string) {
	s.expect("document.activeElement.id", "token")
	s.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.activeElement.value = %q", token)))
	s.press(kb.Enter)
	s.expect(`$("#app").hidden`, false)
}

// goTo changes the part of the address after the #.
func (s *visitor) goTo(place string) {
	s.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = %q", place)))
}

func (s *visitor) back() { s.do(chromedp.Evaluate[chromedp.Void]("history.back()")) }

// fillIn sets a field as a person would, all at once.
func (s *visitor) fillIn(selector, value string) {
	s.expect(fmt.Sprintf(`(Object.assign($(%q), {value: %q}).dispatchEvent(new Event("input")))`, selector, value), true)
}

func (s *visitor) selectText(selector string) {
	s.expect(fmt.Sprintf("(getSelection().selectAllChildren($(%q)), true)", selector), true)
}

// expectTexts is of every element that matches.
func (s *visitor) expectTexts(selector string, texts ...string) {
	s.expect(fmt.Sprintf("$$(%q).map((e) => e.textContent)", selector), append([]string{}, texts...))
}

// expectInSight needs an element to be drawn, whole, within the window's width.
func (s *visitor) expectInSight(selector string) {
	s.expect(fmt.Sprintf(`((e, box = e.getBoundingClientRect()) =>
		box.width > 0 && box.left >= 0 && box.right <= innerWidth && e.scrollHeight <= e.clientHeight + 1)($(%q))`, selector), true)
}

func (s *visitor) do(steps ...chromedp.Action[chromedp.Void]) {
	s.c.Assert(chromedp.Do(s.tab, steps...), check.IsNil)
}

// press sends Enter and its character as one event. Sent apart, the character
// can press a button in the dialog that the key has just opened.
func (s *visitor) press(keys string) {
	for _, key := range strings.Split(keys, "") {
		if key != kb.Enter {
			s.do(chromedp.KeyEvent(key))
			continue
		}
		_, err := chromedp.Call(s.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", WindowsVirtualKeyCode: 13})
		s.c.Assert(err, check.IsNil)
	}
}

// pressSlash sends the key and its character as one event, as a keyboard does,
// so that the page can keep the character out of the search box.
func (s *visitor) pressSlash() {
	_, err := chromedp.Call(s.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	s.c.Assert(err, check.IsNil)
}

func (s *visitor) click(selector string) {
	s.expect(fmt.Sprintf("$(%q).checkVisibility()", selector), true)
	s.expect(fmt.Sprintf("($(%q).click(), true)", selector), true)
}

// expect waits until a JavaScript expression, which may use $ and $$, has a value.
func (s *visitor) expect(expression string, value any) {
	want, err := json.Marshal(value)
	s.c.Assert(err, check.IsNil)
	script := fmt.Sprintf(`{
		const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
		const got = JSON.stringify(%s);
		got === JSON.stringify(%s) ? "" : "got " + got;
	}`, expression, want)
	var fault string
	for deadline := time.Now().Add(cmp.Or(s.patience, 40*time.Second)); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if fault, err = chromedp.Run(s.tab, chromedp.Evaluate[string](script)); err == nil && fault == "" {
			return
		}
	}
	s.c.Fatalf("%s: want %s, %.500s (error: %v)", expression, want, fault, err)
}

func (s *visitor) expectText(selector, text string) {
	s.expect(fmt.Sprintf("$(%q).textContent", selector), text)
}

func (s *visitor) expectWithin(selector, text string) {
	s.expect(fmt.Sprintf("$(%q).textContent.includes(%q) || $(%[1]q).textContent", selector, text), true)
}

func (s *visitor) useTheme(theme string) {
	_, err := chromedp.Call(s.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	s.c.Assert(err, check.IsNil)
}

func (s *visitor) screenshot(name string) {
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	png, err := chromedp.Run(s.tab, chromedp.CaptureScreenshot())
	s.c.Assert(err, check.IsNil)
	s.c.Assert(os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644), check.IsNil)
}
