package simulation

import (
	"slices"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// ordinaryKills is how many plain bkills come before any with -r.
const ordinaryKills = 5

// A bkill is one id on one bkill's command line.
type bkill struct {
	at        time.Time
	container string // Whose job had the id.
	id        string
	forced    bool
	answered  time.Time // When a listing last answered before it.
}

func (w *world) bkills() (all []bkill) {
	names, answered := map[string]string{}, time.Time{}
	for _, ev := range w.history {
		args := ev.Command.Args
		switch {
		case ev.Kind == fakelsf.JobSubmitted && isOurs(ev.Job.User):
			names[strconv.Itoa(ev.Job.ID)] = ev.Job.Name
		case ev.Kind == fakelsf.CommandEnded && args[0] == "bjobs" && ev.Fault != fakelsf.Refuse && ev.Result.Exit >= 0:
			answered = ev.Time
		case ev.Kind == fakelsf.CommandBegan && args[0] == "bkill" && ev.Command.Dir != personsDir:
			for _, id := range args[1:] {
				if name, known := names[id]; known {
					all = append(all, bkill{ev.Time, name, id, slices.Contains(args, "-r"), answered})
				}
			}
		}
	}
	return all
}

// bkillsOf returns the bkills of a container's jobs before some time.
func (w *world) bkillsOf(id string, before time.Time) []bkill {
	return slices.DeleteFunc(w.bkills(), func(k bkill) bool { return k.container != id || !k.at.Before(before) })
}

// checkBkills: bkill goes only by ids that LSF has shown of late, since an older
// one may be a stranger's. And since bkill -r can leave processes running, it
// comes last, and only once no later attempt can meet them.
func (w *world) checkBkills(stories []*story) {
	const deadline = 12 * poll // One call may run bkill many times.
	earlier := map[string]int{}
	for _, k := range w.bkills() {
		i := slices.IndexFunc(stories, func(s *story) bool { return s.id == k.container })
		switch {
		case i < 0:
		case k.at.Sub(k.answered) > settle+deadline+poll:
			w.violate(onlyOurs, k.container, k.at, "bkill was given id %s, though no bjobs had answered for %v", k.id, k.at.Sub(k.answered))
		case k.forced && (earlier[k.container] < ordinaryKills || !stories[i].stateAt(k.at).finished()):
			w.violate(oneJob, k.container, k.at, "job %s was killed by force after %d kills, while %s", k.id, earlier[k.container], stories[i].stateAt(k.at).to)
		}
		earlier[k.container]++
	}
}
