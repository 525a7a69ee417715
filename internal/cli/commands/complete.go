package commands

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// completionTimeout is how long a press of Tab may wait for the service.
const completionTimeout = time.Second

func complete(cmd *cobra.Command, flag string, f cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, f)) // It fails only for a misspelt flag.
}

// offer returns the choices that begin with prefix. Trouble means no choices.
func (a *app) offer(prefix string, choices func(context.Context, *service) []string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	s, err := a.locate(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer s.queue.Close()
	found := slices.DeleteFunc(choices(ctx, s), func(choice string) bool { return !strings.HasPrefix(choice, prefix) })
	slices.Sort(found)
	return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
}

func (s *service) recentTasks(ctx context.Context) []task.Task {
	page, _ := s.queue.List(ctx, task.Filter{Newest: true, Limit: task.MaxPage})
	return page.Tasks
}

func (a *app) completeIDs(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.offer(prefix, func(ctx context.Context, s *service) (ids []string) {
		if s.arvados {
			page, _ := s.manage.Containers(ctx, dispatch.Filter{Search: prefix})
			for _, container := range page.Containers {
				ids = append(ids, cobra.CompletionWithDesc(container.ID, string(container.State)))
			}
			return ids
		}
		for _, t := range s.recentTasks(ctx) {
			ids = append(ids, cobra.CompletionWithDesc(t.ID, string(t.State)+": "+clip(t.Label(), 60)))
		}
		return ids
	})
}

func (a *app) completeTags(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.offer(prefix, func(ctx context.Context, s *service) (tags []string) {
		for _, t := range s.recentTasks(ctx) {
			tags = append(tags, t.Tags...)
		}
		return tags
	})
}

func (a *app) completeHosts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.offer(prefix, func(ctx context.Context, s *service) (names []string) {
		hosts, _ := s.manage.AvoidedHosts(ctx)
		for _, h := range hosts {
			names = append(names, h.Host)
		}
		return names
	})
}
