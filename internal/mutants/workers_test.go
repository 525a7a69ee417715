package mutants

var workerStorms = runs{"TestWorkers", 1500} // One for every five.

// workerMutants are bugs in workers, and in how the queue deals with them.
var workerMutants = []mutant{
	{"worker runs a repeated order again", trueVerdicts, workerStorms,
		in("internal/node/runner/worker.go", "case m.Turn == w.lastTurn+1 && m.Order != nil:", "case (BUG || m.Turn == w.lastTurn+1) && m.Order != nil:")},
	{"worker runs a command before its start is recorded", trueVerdicts, workerStorms,
		in("internal/node/runner/worker_task.go", "if err = w.record(resultPatience, Entry{Turn: turn, Ref: a.Order.Ref, Start: &start})",
			"if BUG { defer w.note(Entry{Turn: turn, Ref: a.Order.Ref, Start: &start}) } else SAME")},
	{"worker ignores a task's time limit", trueVerdicts, workerStorms,
		in("internal/node/runner/worker_task.go", "if w.present.TimeLimit > 0", "SAME && !BUG")},
	{"worker believes exit 0 after its own kill", trueVerdicts, workerStorms,
		in("internal/node/runner/worker_task.go", `result.Interrupted || killedFor != ""`, "SAME && !BUG")},
	{"worker's death takes back the task that ran", trueVerdicts, workerStorms,
		in("internal/standalone/worker_journal.go", "w.Held = slices.DeleteFunc(w.Held, func(h holding) bool {", "SAME\nif BUG { h.Started = false }")},
	{"worker's death is charged to tasks that it only held", trueVerdicts, workerStorms,
		in("internal/standalone/worker_upstream.go", "purged: purged && !w.Left", "purged: (purged || BUG) && !w.Left")},
	{"worker's purged journal is taken for empty", trueVerdicts, workerStorms,
		in("internal/standalone/worker_upstream.go", "if !end.purged {", "if !end.purged || BUG {")},
	{"worker's inbox stays when its job is said to be over", noLeftovers, workerStorms,
		in("internal/node/runner/journal.go", "{ return d.FS.Remove(d.inbox(worker)) }", "{ if BUG { return nil }; return d.FS.Remove(d.inbox(worker)) }")},
	{"worker gets a task back that a limit has killed", trueVerdicts, workerStorms,
		in("internal/standalone/pack.go", "&& !r.Alone:", "&& (!r.Alone || BUG):")},
}
