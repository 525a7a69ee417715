package fakelsf

import (
	"slices"
	"strconv"
	"strings"
)

const neverSatisfied words = "Dependency condition invalid or never satisfied"

// dependency is the condition of bsub -w.
type dependency struct {
	met expression
	on  []*job
}

var conditions = map[string]func(*job) bool{
	"done":    func(j *job) bool { return j.Status == Done },
	"exit":    func(j *job) bool { return j.Status == Exited },
	"ended":   func(j *job) bool { return j.Status.Finished() },
	"started": func(j *job) bool { return !j.Status.waiting() },
}

// parseDependency reads a condition such as "done(12) && !exit('align*')".
func (c *Cluster) parseDependency(dependent *job, text string) (*dependency, error) {
	d := &dependency{}
	p := &parser{cluster: c, tokens: dependencyToken().FindAllString(text, -1)}
	p.leaf = func(token string) expression {
		holds := conditions[token]
		if holds == nil {
			holds = conditions["done"]
		} else {
			p.expect("(")
			defer p.expect(")")
			token = p.next()
		}
		jobs := c.named(dependent, token)
		if jobs == nil {
			return p.fail(noMatch)
		}
		d.on = append(d.on, jobs...)
		return func(*host) number {
			return truthOf(!slices.ContainsFunc(jobs, func(j *job) bool { return !holds(j) }))
		}
	}
	if d.met = p.parse(); p.problem != "" || len(text) > maxRequirement {
		return nil, neverSatisfied
	}
	return d, nil
}

// named returns the jobs with an id, or those of the dependent's user whose
// names fit a pattern. After either, [2-5] picks elements of an array, and [*]
// the one at the dependent's own place.
func (c *Cluster) named(dependent *job, text string) (jobs []*job) {
	name, list, listed := strings.Cut(strings.TrimSuffix(strings.Trim(text, `'"`), "]"), "[")
	indexes, _, _ := parseIndexes(list, c.opts.MaxArrayIndex)
	id, _ := strconv.Atoi(name)
	for _, j := range c.jobs {
		picked := !listed || slices.Contains(indexes, j.Index) || list == "*" && j.array != nil && j.place == dependent.place
		if picked && !j.Forgotten && (j.ID == id || c.byID[id] == nil && j.User == dependent.User && j.hasName(name)) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// obstacle says why the job may not start yet, if so. d may be nil.
func (d *dependency) obstacle() string {
	switch {
	case d == nil || d.met(nil).holds():
		return ""
	case slices.ContainsFunc(d.on, func(j *job) bool { return !j.Status.Finished() }):
		return "Job dependency condition not satisfied"
	}
	return string(neverSatisfied)
}

// wakeDependents has the jobs that wait for j look at their conditions again,
// once the change that is under way is complete.
func (c *Cluster) wakeDependents(j *job) {
	if len(j.dependents) == 0 {
		return
	}
	c.after(0, func() {
		for _, dependent := range j.dependents {
			c.compete(dependent)
		}
	})
}
