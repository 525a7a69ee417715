package browsertest

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/chromedp/chromedp"
	"gopkg.in/check.v1"
	_ "modernc.org/sqlite"
)

var stored = flag.Int("stored", 1_000_000, "how many tasks BenchmarkViews stores")

// finishMost gives nine tenths of the tasks the past that running them would,
// since that would take hours: of those, one in ten has failed, in one of three ways.
// Their files count as zipped, or the service would be busy with that throughout.
const finishMost = `
UPDATE tasks SET state = iif(seq % 10, 'succeeded', 'failed'), ended = created, progress = json_object(
	'attempts', json_array(json_object(
		'number', 1, 'memory', 8 << 30, 'peak_memory', (1 + seq % 7) << 30, 'job_id', '' || seq, 'host', 'node' || (seq % 100), 'queue', 'normal',
		'created_at', strftime('%FT%TZ', 1700000000 + seq / 10, 'unixepoch'),
		'started_at', strftime('%FT%TZ', 1700000060 + seq / 10, 'unixepoch'),
		'ended_at', strftime('%FT%TZ', 1700000600 + seq / 10, 'unixepoch'),
		'exit_code', iif(seq % 10, 0, 1 + seq % 3), 'cause', iif(seq % 10, '', 'exit_code'), 'sentence', 'It has ended.')),
	'why', json_object('reason', 'complete', 'sentence', 'It has ended.'))
WHERE seq <= (SELECT next_seq * 9 / 10 FROM store);
UPDATE store SET zipped_end = (SELECT max(ended) + 1 FROM tasks WHERE ended IS NOT NULL);
UPDATE tags SET state = (SELECT state FROM tasks WHERE seq = tags.seq);
INSERT INTO failures SELECT seq, 'exit ' || (1 + seq % 3) FROM tasks WHERE state = 'failed';
DELETE FROM counts;
INSERT INTO counts SELECT value, state, n FROM (SELECT state, count(*) AS n FROM tasks GROUP BY state),
	json_each('["all", "batch:1", "run:big", "tag:cohort"]');
INSERT INTO counts SELECT value, cause, n FROM (SELECT cause, count(*) AS n FROM failures GROUP BY cause),
	json_each('["failures:batch:1", "failures:run:big"]');`

// BenchmarkViews prints how long each view takes in Chromium, from a reload of
// the page until all of it is drawn, with one run of a million tasks stored.
// Beside that it prints the service's CPU time, which tells slow code from a busy machine.
func (s *QueueSuite) BenchmarkViews(c *check.C) {
	s.start(c)
	s.run("pause")
	ids := s.submit("--run big --tag cohort", numbered(*stored, `{"name": "sample-%[1]d", "command": "bwa mem ref.fa reads%[1]d.fq", "memory": "8G"}`)...)
	s.signal(syscall.SIGTERM)
	c.Assert(s.service.Wait(), check.IsNil)
	db, err := sql.Open("sqlite", s.path("state/queue.db"))
	c.Assert(err, check.IsNil)
	_, err = db.Exec(finishMost)
	c.Assert(err, check.IsNil)
	c.Assert(db.Close(), check.IsNil)
	s.serve()
	s.signInWith(c, s.run("token create bench --role manage")[0], "")
	s.patience = 2 * time.Minute // For a search through every task.

	const (
		fullPage  = `$$("#rows tr").length === 50`
		plots     = fullPage + ` && $("#run .cause") && $("#timeline rect") && $("#memory circle")`
		answers   = `$("#no-rows").textContent || $("#rows tr")`
		concludes = `$("#no-rows").textContent === "Nothing matches."`
	)
	s.goTo("run=big")
	s.expect("Boolean("+plots+")", true)
	s.screenshot("million")
	for _, view := range []struct {
		title, place, drawn string
		// searchesAll is the end of a search through every task, for which there is no target.
		searchesAll bool
	}{
		{"Runs", "", `$("#runs .cause") && $("#figures dd") && $("#waits a")`, false},
		{"A run", "run=big", plots, false},
		{"A batch", "batch=1", plots, false},
		{"All tasks", "view=tasks", fullPage, false},
		{"A deep page", "view=tasks&page=2&after=" + ids[100], fullPage, false},
		{"One cause of failure", "run=big&state=failed&reason=exit+2", plots, false},
		{"A tag and a state", "tag=cohort&state=succeeded", fullPage, false},
		{"A task", "task=" + ids[9], `$(".attempts") && $("#streams p")`, false},
		{"A search for nothing: first answer", "search=absent", answers, false},
		{"A queue with no tasks: first answer", "queue=absent", answers, false},
		{"That search, to its end", "search=absent", concludes, true},
		{"That queue, to its end", "queue=absent", concludes, true},
	} {
		s.do(chromedp.Navigate("about:blank"))
		cpuBefore := s.serviceCPU()
		took := s.timeToDraw(view.place, view.drawn)
		fmt.Printf("| %s | %d ms | %d ms |\n", view.title, took.Milliseconds(), (s.serviceCPU() - cpuBefore).Milliseconds())
		c.Check(view.searchesAll || took < time.Second, check.Equals, true, check.Commentf("%s missed the target of a second", view.title))
	}
}

// serviceCPU returns the processor time that the service has used so far.
func (s *QueueSuite) serviceCPU() time.Duration {
	const userField, systemField, tick = 13, 14, 10 * time.Millisecond // See proc(5).
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.service.Process.Pid))
	s.c.Assert(err, check.IsNil)
	fields := strings.Fields(string(stat))
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * tick
}

// timeToDraw loads a place, and returns the browser's time when a condition was seen to hold.
func (s *QueueSuite) timeToDraw(place, drawn string) time.Duration {
	s.do(chromedp.Navigate("http://" + s.address + "/ui/#" + place))
	s.expect("Boolean(("+drawn+") && (window.drawnAt ??= performance.now()))", true)
	ms, err := chromedp.Run(s.tab, chromedp.Evaluate[float64]("drawnAt"))
	s.c.Assert(err, check.IsNil)
	return time.Duration(ms * float64(time.Millisecond))
}
