package fakelsf

import (
	"cmp"
	"context"
	"io"
)

// Runner returns a function that gives every command to the cluster, as from
// user. It fits Options.Runner of package lsf.
func (c *Cluster) Runner(user string) func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	return func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
		input, err := io.ReadAll(stdin)
		if err != nil {
			return 0, err
		}
		r := c.Run(ctx, Command{User: user, Args: argv, Env: env, Stdin: string(input)})
		// The writers keep their own errors, which outrank any from here.
		_, _ = io.WriteString(stdout, r.Stdout)
		_, _ = io.WriteString(stderr, r.Stderr)
		if r.Exit < 0 {
			return 0, cmp.Or(context.Cause(ctx), context.Canceled)
		}
		return r.Exit, nil
	}
}
