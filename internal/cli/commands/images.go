package commands

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

func (a *app) images() *cobra.Command {
	cmd := a.command(&cobra.Command{
		Use: "images", GroupID: serviceGroup, Args: cobra.NoArgs,
		Short: "List the container images that are kept, or refresh one",
		Long: `List the container images that tasks have pulled, the most recently used first.
Beyond Standalone.Apptainer.CacheSize, a pull removes those at the end.`,
		Example: `  PROGRAM images
  PROGRAM images refresh debian:12`,
	}, listImages)
	addJSONFlag(cmd, "one image a line,")

	var queue string
	refresh := a.command(&cobra.Command{
		Use: "refresh IMAGE...", Aliases: []string{"pull"}, Args: cobra.MinimumNArgs(1),
		Short: "Pull images, whether they are kept or not",
		Long: `Queue a task for each image that pulls it, and print the tasks' ids. The new
copy replaces the old one once it is whole. Running tasks keep the old one.`,
	}, func(ctx context.Context, c *call, images []string) error {
		for _, image := range images {
			pulling, err := c.queue.Pull(ctx, task.Pull{Image: image, Queue: queue})
			if err != nil {
				return err
			} else if _, err := fmt.Fprintln(c.out, pulling.ID); err != nil {
				return err
			}
		}
		return nil
	})
	refresh.Flags().StringVarP(&queue, "queue", "q", "", "pull in this `QUEUE`")
	cmd.AddCommand(refresh)
	return cmd
}

func listImages(ctx context.Context, c *call, _ []string) error {
	kept, err := c.queue.Images(ctx)
	if err != nil {
		return err
	}
	if c.json {
		for _, image := range kept.Images {
			if err := c.printJSON(image); err != nil {
				return err
			}
		}
		return nil
	}
	t, total := newTable("IMAGE", "SIZE", "PULLED", "USED"), int64(0)
	for _, image := range kept.Images {
		used := clock(image.UsedAt)
		if image.InUse {
			used = "now"
		}
		t.add(cmp.Or(image.Source, filepath.Base(image.File)), units.FormatSize(image.Size), clock(image.PulledAt), used)
		total += image.Size
	}
	if err := t.print(c.out); err != nil {
		return err
	}
	if len(kept.Images) == 0 {
		c.note("No image is kept.")
	} else if kept.Limit > 0 {
		c.note("They take %s of %s.", units.FormatSize(total), units.FormatSize(kept.Limit))
	}
	return nil
}
