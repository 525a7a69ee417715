package cli

import (
	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check/probes"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
)

// LSF returns the program lsf-dispatch.
func LSF() service.Program {
	return service.Program{
		Name:       "lsf-dispatch",
		Scheduler:  "LSF",
		Launch:     service.ThroughRunner{},
		NewBackend: service.NewLSF,
		Check:      probes.LSF,
		Flags: []service.Flag{{
			Name:  "bsub-arg",
			Usage: "add one `WORD` to every bsub, as in --bsub-arg=-P --bsub-arg=myproject",
			Set: func(cfg *config.Config, word string) error {
				cfg.LSF.ExtraBsubArguments = append(cfg.LSF.ExtraBsubArguments, word)
				return nil
			},
		}},
	}
}
