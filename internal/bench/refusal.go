package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// refusal sends the service, and gives the command, batches that are too large or
// that have a fault at their very end.
func (b *bench) refusal(ctx context.Context) ([]figure, error) {
	s, err := b.newQueueSite(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer s.close()
	n := b.count(1_000_000)
	chain := func(i int) string {
		return fmt.Sprintf(`{"name":"sample%07d","after":["sample%07d"],"command":["true"]}`, i, (i+1)%n)
	}
	filler := strings.Repeat("x", 1000)
	commandPeak := 0.0
	for _, bad := range []struct {
		lines int
		line  func(i int) string
		// separator is what parts the lines in the body of a request.
		separator string
	}{
		{n + 1, func(i int) string { return []string{`{"command":["true"]}`, `{}`}[i/n] }, ","},
		{n, chain, ","},
		{b.count(500_000), func(i int) string { return []string{`{"name":"`, filler}[min(i, 1)] }, ""},
	} {
		peak, err := s.refuseFile(bad.lines, func(i int) string { return bad.line(i) + strings.Replace(bad.separator, ",", "\n", 1) })
		if err == nil {
			err = s.refuseBody(ctx, bad.lines, bad.line, bad.separator)
		}
		if commandPeak = max(commandPeak, peak); err != nil {
			return nil, err
		}
	}
	u, err := s.dispatcher.usage()
	return []figure{atMost("service's peak memory", bytes, u.peak, 150e6), atMost("command's peak memory", bytes, commandPeak, 150e6)}, err
}

// refuseFile returns the peak memory of a submit that must fail.
func (s *queueSite) refuseFile(lines int, line func(int) string) (float64, error) {
	file, err := s.writeLines("tasks", lines, line)
	if err != nil {
		return 0, err
	}
	command, err := s.launch("call.log", "submit", "--file", file)
	if err != nil {
		return 0, err
	}
	peak := command.watchPeak()()
	if said, _ := os.ReadFile(command.logFile); !strings.Contains(string(said), "nothing was queued") {
		return 0, fmt.Errorf("a bad file was not refused: %w", command.failure())
	}
	return peak, nil
}

// refuseBody sends the same tasks straight to the API.
func (s *queueSite) refuseBody(ctx context.Context, lines int, line func(int) string, separator string) error {
	file, err := s.writeLines("tasks", lines+1, func(i int) string {
		switch i {
		case 0:
			return `{"tasks":[` + line(0)
		case lines:
			return "]}"
		}
		return separator + line(i)
	})
	if err != nil {
		return err
	}
	body, err := os.Open(file)
	if err != nil {
		return err
	}
	resp, err := s.queue.Transport().Send(ctx, http.MethodPost, "/queue/v1/tasks", body) // It closes body.
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusRequestEntityTooLarge {
		return fmt.Errorf("a bad batch was answered with %s", resp.Status)
	}
	return nil
}
