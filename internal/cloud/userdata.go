package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"text/template"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lsf-dispatch/lsf-dispatch/internal/shell"
)

// maxUserData is the most that any cloud takes. Each checks its own limit too.
const maxUserData = 256 << 10

// userDataFields is what a template may use.
type userDataFields struct {
	Cluster, Pool, Type, Zone string
	Spot                      bool
	// JoinDetails is what the command of that name printed.
	JoinDetails string
	// JoinSeconds is how long after its boot a node may still join. It is less
	// than BootTime, so that none joins while it is being terminated.
	JoinSeconds int
}

func (m *Machine) loadTemplate() error {
	file, err := os.Open(m.UserData)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// A byte order mark or a carriage return would spoil the script's first line.
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxUserData+1))
	if err != nil {
		return err
	}
	if len(text) > maxUserData {
		return fmt.Errorf("%s is over the limit of %d KiB", m.UserData, maxUserData>>10)
	}
	functions := template.FuncMap{"quote": shell.Quote}
	m.template, err = template.New(m.UserData).Funcs(functions).Parse(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if err != nil {
		return err
	}
	return errors.Join(m.template.Execute(io.Discard, userDataFields{}), m.template.Execute(io.Discard, userDataFields{Spot: true}))
}

// NewRequest fills in a request's user data, with fresh join details unless it is
// for a leader.
func (s *Settings) NewRequest(ctx context.Context, marks Marks, market Market, count int) (Request, error) {
	r := Request{Marks: marks, Market: market, Count: count}
	fields := userDataFields{
		Cluster: s.Name, Pool: marks.Pool, Type: market.Type, Zone: market.Zone, Spot: market.Spot,
		JoinSeconds: int((s.BootTime * 3 / 4).Seconds()),
	}
	switch pool := s.Pools[marks.Pool]; {
	case marks.Pool == LeaderPool && s.Leader != nil:
		r.Machine = s.Leader.Machine
	case pool == nil:
		return r, fmt.Errorf("there is no pool %q", marks.Pool)
	default:
		r.Machine, r.HasGPUs = pool.Machine, pool.Types[market.Type].GPUs > 0
		var err error
		if fields.JoinDetails, err = s.joinDetails(ctx); err != nil {
			return r, err
		}
		r.joinDetails = fields.JoinDetails
	}
	if r.Machine.template == nil {
		return r, nil
	}
	var text strings.Builder
	if err := r.Machine.template.Execute(&text, fields); err != nil {
		return r, fmt.Errorf("cannot fill in the user data: %w", err)
	}
	r.UserData = text.String()
	return r, nil
}

// joinDetails runs the command. Either of its streams may hold the secret, so an
// error quotes neither.
func (s *Settings) joinDetails(ctx context.Context) (string, error) {
	if len(s.JoinDetails) == 0 {
		return "", nil
	}
	out, _, err := RunCommand(ctx, s.JoinDetails)
	if err != nil {
		return "", s.Errorf("JoinDetails", "%s failed: %w", s.JoinDetails[0], err).Fix("run it by hand to see why, since what it prints is never logged")
	}
	return strings.TrimSpace(out), nil
}

// HideSecret cuts a cloud's error short where it begins to quote the request's
// join details. The quotation may be partial, so any piece of them counts.
func (r Request) HideSecret(err error) error {
	if err == nil || r.joinDetails == "" {
		return err
	}
	text, pieceSize := err.Error(), min(len(r.joinDetails), 8)
	for i := range len(text) - pieceSize + 1 {
		if !strings.Contains(r.joinDetails, text[i:i+pieceSize]) {
			continue
		}
		text = text[:i] + "... (the rest quotes the join details)"
		if class := ClassOf(err); class != "" {
			return &Refusal{Class: class, Text: text}
		}
		return errors.New(text)
	}
	return err
}

// RunCommand runs a program to its end. If ctx ends first, it is killed with its
// children.
func RunCommand(ctx context.Context, argv []string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 2 * time.Second
	if err = cmd.Run(); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return out.String(), errOut.String(), err
}
