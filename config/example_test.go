package config_test

import (
	"fmt"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

func ExampleParse() {
	cfg, err := config.Parse("site.yml", []byte(`
Management: {Token: not-for-printing}
LSF:
  Routes:
    - {MinMemory: 256G, BsubArguments: [-q, bigmem]}
`))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(cfg.PollInterval, cfg.Management.Token, cfg.LSF.Routes[0].MinMemory)
	fmt.Println(cfg.Where("LSF.Routes[0].BsubArguments"))

	_, err = config.Parse("site.yml", []byte("Limits:\n  PendingJob: 500"))
	fmt.Println(err)
	// Output:
	// 10s [secret] 274877906944
	// site.yml:5: LSF.Routes[0].BsubArguments
	// site.yml:2: Limits.PendingJob: unknown key; did you mean PendingJobs?
}
