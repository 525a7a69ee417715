package config

import (
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

func (c *Config) validateTES() error {
	tes := c.Standalone.TES
	options := []string{"project", "user_group", "app", "resources", "per_host", "bsub_args"}
	if i := slices.IndexFunc(tes.AllowedOptions, func(name string) bool { return !slices.Contains(options, name) }); i >= 0 {
		return c.errorf(fmt.Sprintf("Standalone.TES.AllowedOptions[%d]", i), "%q is not an option", tes.AllowedOptions[i]).
			Fix("use one of %s", strings.Join(options, ", "))
	}
	if i := slices.Index(tes.AllowedDirectories, ""); i >= 0 {
		return c.errorf(fmt.Sprintf("Standalone.TES.AllowedDirectories[%d]", i), "the path is empty").Fix("remove the item")
	}
	if i := slices.Index(tes.WritableDirectories, ""); i >= 0 {
		return c.errorf(fmt.Sprintf("Standalone.TES.WritableDirectories[%d]", i), "the path is empty").Fix("remove the item")
	}
	for i, item := range tes.S3.AllowedBuckets {
		if !isBucket(item) {
			return c.errorf(fmt.Sprintf("Standalone.TES.S3.AllowedBuckets[%d]", i), "it is not the name of a bucket").Fix("write BUCKET or BUCKET/PREFIX, with no s3:// and no wildcard")
		}
	}
	if tes.S3.Endpoint != "" && !isEndpoint(tes.S3.Endpoint) {
		return c.errorf("Standalone.TES.S3.Endpoint", "it is not the URL of a host").Fix("write https://HOST or http://HOST:PORT, with no path and no password")
	}
	return nil
}

func isBucket(item string) bool {
	named, _ := regexp.MatchString(`^[A-Za-z0-9][\w.-]+[A-Za-z0-9](/[^*]*)?$`, item) // The pattern is valid.
	return named && fs.ValidPath(strings.TrimSuffix(item, "/"))
}

func isEndpoint(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && slices.Contains([]string{"http://" + u.Host, "https://" + u.Host}, strings.TrimSuffix(text, "/"))
}
