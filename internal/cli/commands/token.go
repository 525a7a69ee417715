package commands

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// roleFlag is a role that a token can have.
type roleFlag httpapi.Role

func (r *roleFlag) String() string { return string(*r) }

func (r *roleFlag) Type() string { return "role" }

func (r *roleFlag) Set(text string) error {
	if !httpapi.Run.Includes(httpapi.Role(text)) {
		return errors.New("choose view, manage or run")
	}
	*r = roleFlag(text)
	return nil
}

func addRoleFlag(cmd *cobra.Command, role *httpapi.Role, usage string) {
	cmd.Flags().Var((*roleFlag)(role), "role", usage)
	complete(cmd, "role", cobra.FixedCompletions([]string{"view", "manage", "run"}, cobra.ShellCompDirectiveNoFileComp))
}

// withAccess is an action on the built-in queue's tokens.
func withAccess(do func(context.Context, *call, access.Client, []string) error) action {
	return func(ctx context.Context, c *call, args []string) error {
		if c.arvados {
			return errNoQueue
		}
		return do(ctx, c, access.Client{Service: c.manage}, args)
	}
}

func (a *app) token() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", SuggestFor: []string{"tokens", "share"}, GroupID: serviceGroup, Args: cobra.NoArgs,
		Short: "Share the built-in queue: create, list and revoke named tokens",
		Long: `Give a person or a program a token of their own, for --server, the page or the
APIs. What they do with it is logged, and put on the task's timeline, by name.

  view    sees the status, and every task with its command and its output
  manage  also pauses, resumes, cancels and retries
  run     also submits. That is to run any command as the service's user, with
          all of that user's files: give it only to whom you would give a login`,
		Example: `  PROGRAM token create dashboard --role view > dashboard.token
  PROGRAM token list
  PROGRAM token revoke dashboard`,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	list := a.command(&cobra.Command{Use: "list", Short: "List the named tokens", Args: cobra.NoArgs}, withAccess(listTokens))
	addJSONFlag(list, "one token a line,")
	revoke := a.command(&cobra.Command{
		Use: "revoke NAME", Short: "End a token at once, with its sign-ins and its requests under way", Args: cobra.ExactArgs(1),
		Long: "End a token at once, with its sign-ins and its requests under way. Tasks that it\n" +
			"submitted go on. The name owner stands for the browsers that your own ui signed in.",
	}, withAccess(func(ctx context.Context, c *call, tokens access.Client, args []string) error {
		if err := tokens.Revoke(ctx, args[0]); err != nil {
			return err
		}
		c.note("Revoked %s.", args[0])
		return nil
	}))
	cmd.AddCommand(a.createToken(), list, revoke)
	return cmd
}

func (a *app) createToken() *cobra.Command {
	var role httpapi.Role
	cmd := a.command(&cobra.Command{
		Use: "create NAME --role ROLE", Short: "Make a token, and print it this once", Args: cobra.ExactArgs(1),
	}, withAccess(func(ctx context.Context, c *call, tokens access.Client, args []string) error {
		grant, err := tokens.Create(ctx, httpapi.Caller{Name: args[0], Role: role})
		if err != nil {
			return err
		}
		if c.json {
			err = c.printJSON(grant)
		} else {
			_, err = fmt.Fprintln(c.out, grant.Secret)
		}
		if err != nil {
			return fmt.Errorf("the token was made but not shown, so revoke it: %w", err)
		}
		c.note("The token is shown only this once: the service keeps just its hash.")
		if role == httpapi.Run {
			c.note("With the role run, its bearer can run any command as the service's user, and so use all of that user's files.")
		}
		if remote, open := address.CurrentRemote(c.address.StateDir); open {
			c.note("To use it: %s list --server https://%s --token-file FILE", c.program, remote.Addresses()[0])
		} else {
			c.note("Its bearer needs a port to reach: serve with --remote or --listen.")
		}
		return nil
	}))
	addRoleFlag(cmd, &role, "the `ROLE`: view, manage, or run, which acts as the service's user")
	cobra.CheckErr(cmd.MarkFlagRequired("role")) // It fails only for a misspelt flag.
	addJSONFlag(cmd, "the name, the role and the token")
	return cmd
}

func listTokens(ctx context.Context, c *call, tokens access.Client, _ []string) error {
	all, err := tokens.Tokens(ctx)
	if err != nil {
		return err
	}
	t := newTable("NAME", "ROLE", "CREATED", "REVOKED")
	for _, one := range all {
		if !c.json {
			t.add(one.Name, string(one.Role), clock(one.CreatedAt), clock(one.RevokedAt))
		} else if err := c.printJSON(one); err != nil {
			return err
		}
	}
	if len(all) == 0 && !c.json {
		c.note("There are no named tokens.")
	}
	return t.print(c.out)
}
