// Command mangen writes the man pages and shell completions of lsf-dispatch and
// cloud-nodes under the "share" directory that it is given.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/cloudcli"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: mangen SHARE_DIRECTORY")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal("mangen: ", err)
	}
}

func write(share string) error {
	man, bash := filepath.Join(share, "man/man1"), filepath.Join(share, "bash-completion/completions")
	zsh, fish := filepath.Join(share, "zsh/site-functions"), filepath.Join(share, "fish/vendor_completions.d")
	for _, dir := range []string{man, bash, zsh, fish} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	var err error
	for _, root := range []*cobra.Command{cli.Root(cli.LSF()), cloudcli.Root()} {
		name := root.Name()
		err = errors.Join(err,
			writePages(root, man),
			root.GenBashCompletionFileV2(filepath.Join(bash, name), true),
			root.GenZshCompletionFile(filepath.Join(zsh, "_"+name)),
			root.GenFishCompletionFile(filepath.Join(fish, name+".fish"), true),
		)
	}
	return err
}

func writePages(cmd *cobra.Command, dir string) error {
	err := os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(page(cmd)), 0o644)
	for _, sub := range subcommands(cmd) {
		err = errors.Join(err, writePages(sub, dir))
	}
	return err
}
