package commands

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// maxShownIDs is the most ids that submit prints to a terminal.
const maxShownIDs = 10

type submitOptions struct {
	// Request holds what the flags ask for every task.
	task.Request
	file, dir, shell, key string
	wait, follow, dryRun  bool
	inImage               bool
	pipefail              bool
	runName               string
	prune                 bool
	script                string
	array                 arrayFlag
	// namedDir is --dir, where tasks must name it to be refused if no pod sees it.
	namedDir string
	// each names a sheet, and rowFlags are the flags that its rows fill in.
	each     string
	rowFlags []rowFlag
	cautions cautions
	onDone   string
}

func (a *app) submit() *cobra.Command {
	o := submitOptions{inImage: a.direct}
	cmd := a.command(&cobra.Command{
		Use: "submit [flags] (-- COMMAND [ARGUMENT...] | --file FILE | --script FILE)", DisableFlagsInUseLine: true,
		GroupID: taskGroup,
		Short:   "Queue a command, or a file of commands",
		Long: `Queue a command, or a file of commands, and print the ids. Tasks run in this
directory and with this environment. One that is killed for using too much
memory or time is tried again with more.

The arguments after -- reach the command unchanged. A single argument that has
spaces or shell syntax in it, and names no file, is run by the shell.

A file holds one shell command a line, or one JSON object a line with "command"
and keys that are named as the flags are: name, tags, after, cpus, memory and so
on. The flags fill in what a line leaves out. If any line is bad, nothing is queued.

With --script, the #BSUB lines of a job script count as they do for bsub, and
flags override them. The script is stored, so later changes to it do not count.

With --each, {column} in the command or in a flag's value stands for that cell of
each row. A cell always arrives as text, so a placeholder needs no quotes.

With --run, submit the same tasks again after each edit. Only what is new, changed
or failed is queued, with all that comes after it. --dry-run tells which, and why.`,
		Example: `  PROGRAM submit --cpus 4 --memory 8G -- bwa mem ref.fa reads.fq
  PROGRAM submit --time 1:30 --follow -- 'sort big.txt | uniq -c'
  PROGRAM submit --file commands.txt --tag run7 --wait
  PROGRAM submit --pack --file sweep.txt --wait
  PROGRAM submit --run cohort7 --file pipeline.jsonl --wait
  PROGRAM submit --script job.sh --wait
  PROGRAM submit --array 1-100%10 -- './align.sh $LSB_JOBINDEX'
  PROGRAM submit --each samples.csv -J '{sample}' -- 'gzip -c {reads} >{sample}.gz'
  for f in *.fq; do echo "gzip $f"; done | PROGRAM submit -`,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}, o.run)
	cmd.SetFlagErrorFunc(a.suggestForSubmit)
	f := cmd.Flags()
	f.StringVarP(&o.file, "file", "f", "", "read tasks from `FILE`, or from standard input if it is -")
	f.StringVar(&o.each, "each", "", "make a task for each row of the CSV or TSV `FILE`, with {column} filled in")
	f.StringVar(&o.script, "script", "", "run the job script in `FILE`, or on standard input if it is -, with its #BSUB lines")
	f.Var(&o.array, "array", "make a task for each index, with LSB_JOBINDEX set: 1-100, 1-99:2, or 1-100%10 for ten at a time")
	f.VarP(cpusFlag{&o.Request}, "cpus", "n", "use this `NUMBER` of CPUs, by default on one host; LSF rounds a fraction up")
	f.VarP((*sizeFlag)(&o.Memory), "memory", "M", "memory for the whole task, as in 8G")
	f.VarP((*timeFlag)(&o.TimeLimit), "time", "W", "time limit, as in 90m, 1:30 or 2d")
	f.Var((*sizeFlag)(&o.Scratch), "scratch", "temporary disk space, as in 100G")
	f.IntVar(&o.GPUs, "gpus", 0, "use this `NUMBER` of GPUs")
	f.StringVarP(&o.Queue, "queue", "q", "", "the scheduler's `QUEUE`")
	o.addOptionFlags(f)
	f.StringVar(&o.Image, "image", "", "run in this container `IMAGE`")
	f.StringVarP(&o.Name, "name", "J", "", "a `NAME` to know the task by")
	f.StringArrayVarP(&o.Tags, "tag", "t", nil, "a `TAG` to select the task by (repeatable)")
	a.addRunFlags(cmd, &o)
	f.IntVar(&o.Priority, "priority", 0, fmt.Sprintf("a `NUMBER` from -%d to %[1]d; higher goes first", task.MaxPriority))
	f.StringArrayVar(&o.Limits, "limit", nil, "with `NAME=N`, let at most N tasks with the limit NAME run or pend at once, across submits (repeatable)")
	f.IntVar(&o.Retries, "retries", 0, "try a failed task again this `NUMBER` of times")
	f.BoolVar(&o.Preemptible, "preemptible", false, "the task may use spot nodes, and runs again if its node is lost")
	o.addPackFlags(f)
	f.BoolVar(&o.Supervisor, "supervisor", false, "the task is a workflow runner, which waits for other tasks")
	f.StringVar(&o.dir, "dir", "", "run in `DIRECTORY` instead of this one")
	f.StringArrayVarP((*[]string)(&o.Env), "env", "e", nil, "set `NAME=VALUE`, or pass on NAME (repeatable)")
	f.StringVar(&o.shell, "shell", "", "the `SHELL` for shell commands, as in 'bash -eu' (default bash, or sh in an image)")
	f.BoolVar(&o.pipefail, "pipefail", false, "a pipeline fails if any of its commands does, not only the last")
	f.StringVar(&o.key, "key", "", "a second submit with the same `KEY` queues nothing, and prints the same ids")
	f.StringVar(&o.onDone, "on-done", "", "when all has ended, run the shell `COMMAND` on the service's host, with a summary as its input")
	f.BoolVarP(&o.wait, "wait", "w", false, "wait for the end, and exit as the task did (1 if any of several failed)")
	f.BoolVar(&o.follow, "follow", false, "like --wait, and show the output")
	f.BoolVar(&o.dryRun, "dry-run", false, "check and show the tasks and how they are submitted, and queue nothing")
	addJSONFlag(cmd, "the batch number and the ids")
	o.allowPlaceholders(f)
	cmd.MarkFlagsMutuallyExclusive("follow", "json")
	cobra.CheckErr(cmd.MarkFlagDirname("dir"))
	complete(cmd, "tag", a.completeTags)
	return cmd
}

func (o *submitOptions) run(ctx context.Context, c *call, args []string) error {
	if c.arvados {
		return errNoQueue
	}
	d, err := o.draft(c, args)
	if err != nil {
		return err
	}
	if d.Key = o.key; o.dryRun {
		return o.showDraft(ctx, c, d)
	}
	// Reaching the service first tells "there is none" from "its reply was lost".
	if unreachable := c.reach(ctx); unreachable != nil {
		if err := client.Check(d.Batch, d.requests()); err != nil {
			return d.blame(err)
		}
		return unreachable
	}
	d.Key = cmp.Or(o.key, rand.Text())
	receipt, err := c.queue.SubmitAll(ctx, d.Batch, d.requests())
	if _, refused := errors.AsType[*task.Error](err); refused || errors.Is(err, client.ErrNotSent) {
		return d.blame(err)
	} else if err != nil {
		return fmt.Errorf("%w\nThe tasks may have been queued. To be sure that they run once, repeat the command with --key %s", err, terminal.ShellLine([]string{d.Key}))
	}

	receipt.Repeat = receipt.Repeat && o.key != "" // Else the first sending was this command's own.
	sel := awaitedBy(receipt, o.runName)
	if err := o.acknowledge(c, receipt, sel); err != nil {
		return err
	}
	d.files.warnIfPacked(ctx, c, receipt)
	switch change := receipt.Change; {
	case change != nil && !receipt.Repeat && change.ToRun()+change.Unfinished == 0:
		return nil // All of its tasks have succeeded, whatever else the run holds.
	case o.follow:
		return c.await(ctx, sel, showOutput)
	case o.wait:
		return c.await(ctx, sel, showBar)
	}
	c.warnOfTrouble(ctx)
	return nil
}

// awaitedBy returns the tasks that a submit waits for: all of its run, unless it is
// about one task alone.
func awaitedBy(receipt task.Receipt, run string) task.Selection {
	switch change := receipt.Change; {
	case len(receipt.IDs) == 1 && (change == nil || change.Dependent == 0):
		return task.Selection{IDs: receipt.IDs}
	case run != "":
		return task.Selection{Run: run}
	}
	return task.Selection{Batch: receipt.Batch}
}

// reach returns an error unless the service answers.
func (c *call) reach(ctx context.Context) error {
	_, err := c.queue.List(ctx, task.Filter{Limit: 1})
	return err
}

func (o *submitOptions) acknowledge(c *call, receipt task.Receipt, sel task.Selection) error {
	n := len(receipt.IDs)
	switch {
	case receipt.Repeat:
		c.note("This key was used before, for batch %d. Nothing new was queued.", receipt.Batch)
	case receipt.Change != nil:
		o.acknowledgeRun(c, *receipt.Change, sel)
	case n == 1 && o.follow:
		c.note("Queued %s.", receipt.IDs[0])
	case n > 1 && (o.wait || o.follow):
		c.note("Queued %s as batch %d.", count(n, "task"), receipt.Batch)
	case n > 1:
		c.note("Queued %s as batch %d. To watch them: %s", count(n, "task"), receipt.Batch, c.hint("wait", sel))
	}
	switch {
	case c.json:
		return c.printJSON(receipt)
	case o.follow, n > maxShownIDs && terminal.Width(c.out) > 0:
		return nil
	}
	out := bufio.NewWriter(c.out)
	for _, id := range receipt.IDs {
		fmt.Fprintln(out, id)
	}
	return out.Flush()
}

// warnOfTrouble says why what was just queued will not start, if that is so.
func (c *call) warnOfTrouble(ctx context.Context) {
	status, err := c.manage.Status(ctx)
	if err != nil {
		return // The tasks are queued all the same.
	}
	if status.Paused {
		c.note("Dispatching is paused. To go on: %s", c.again("resume"))
	}
	for _, problem := range status.Problems {
		c.note("Warning: %s", sentence(problem))
	}
}
