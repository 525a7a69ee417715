package lsf

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var unitSetting = lazy.Regexp(`(?m)^\s*LSF_UNIT_FOR_LIMITS\s*=\s*["']?(\w+)`)

// SizeUnit returns how many bytes a bare size in bsub's -M stands for at this
// site, as lsf.conf or else bparams says. It returns 0 if neither does.
func SizeUnit(ctx context.Context, opts Options) int64 {
	b := newBackend(opts)
	conf, _ := os.ReadFile(filepath.Join(cmp.Or(jobenv.Get(b.env, "LSF_ENVDIR"), "/etc"), "lsf.conf"))
	settings := unitSetting().FindAllStringSubmatch(string(conf), -1)
	if settings == nil {
		parameters, _ := b.parameters(ctx)
		settings = unitSetting().FindAllStringSubmatch(parameters, -1)
	}
	if settings == nil {
		return 0
	}
	return bsubargs.UnitBytes(settings[len(settings)-1][1])
}
