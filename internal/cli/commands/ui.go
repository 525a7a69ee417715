package commands

import (
	"context"
	"fmt"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

func (a *app) ui() *cobra.Command {
	var role httpapi.Role
	cmd := a.command(&cobra.Command{
		Use: "ui", SuggestFor: []string{"web", "page", "dashboard"}, GroupID: serviceGroup, Args: cobra.NoArgs,
		Short: "Print a one-time link that signs you in to the web page",
		Long: `Print a link that signs one browser in to the web page, and the tunnel that
reaches it from your own computer. The service needs no flag for this: it serves
the page on its host's loopback.` + a.ifArvados(`

With Arvados it prints the page's address, and you sign in with the management token.`),
		Example: "  PROGRAM ui\n  PROGRAM ui --role view",
	}, func(ctx context.Context, c *call, _ []string) error {
		if c.arvados {
			c.note("Open this, and sign in with the management token:")
			_, err := fmt.Fprintln(c.out, c.address.URL+"/ui/")
			return err
		}
		link, err := access.Client{Service: c.manage}.Link(ctx, role)
		if err != nil {
			return err
		}
		base := c.queue.Transport().URL()
		if link.Page.Port != 0 {
			base = fmt.Sprintf("http://localhost:%d", link.Page.Port)
			c.note("On your own computer, unless that is %s, first run:\n  %s", link.Page.Host, terminal.ShellLine(a.tunnelTo(link.Page)))
		}
		c.note("This link signs one browser in, with the role %s, within %.0f minutes:", link.Role, access.LinkLife.Minutes())
		_, err = fmt.Fprintln(c.out, link.URL(base))
		return err
	})
	addRoleFlag(cmd, &role, "sign in with the `ROLE` view, manage or run (default manage)")
	return cmd
}

// tunnelTo returns the command that brings the page to the same port of another
// computer. A direct program's service runs in a pod, whose name is its host's.
func (a *app) tunnelTo(page access.Page) []string {
	if a.direct {
		return []string{"kubectl", "port-forward", "pod/" + page.Host, fmt.Sprint(page.Port)}
	}
	login := page.Host
	if me, err := user.Current(); err == nil {
		login = me.Username + "@" + login
	}
	return []string{"ssh", "-N", "-L", fmt.Sprintf("%d:127.0.0.1:%[1]d", page.Port), login}
}
