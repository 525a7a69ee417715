// Package lsftest connects package lsf to an in-memory fakelsf cluster.
package lsftest

import (
	"cmp"
	"context"
	"io"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// Runner returns a Runner that gives every command to cluster, as from user.
func Runner(cluster *fakelsf.Cluster, user string) lsf.Runner {
	return func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
		input, err := io.ReadAll(stdin)
		if err != nil {
			return 0, err
		}
		r := cluster.Run(ctx, fakelsf.Command{User: user, Args: argv, Env: env, Stdin: string(input)})
		// The writers keep their own errors, which outrank any from here.
		_, _ = io.WriteString(stdout, r.Stdout)
		_, _ = io.WriteString(stderr, r.Stderr)
		if r.Exit < 0 {
			return 0, cmp.Or(context.Cause(ctx), context.Canceled)
		}
		return r.Exit, nil
	}
}
