//go:build reallsf

package lsfcontract

import (
	"os"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

var _ = check.Suite(&Suite{
	slowestPoll: 5 * time.Second,
	open: func(*check.C) (lsf.Options, func()) {
		return lsf.Options{
			Settings: lsf.Settings{ExtraArguments: strings.Fields(os.Getenv("BSUB_ARGS"))},
			SudoUser: os.Getenv("BSUB_SUDO_USER"),
		}, func() {}
	},
})
