// Package lsfhosts is LSF as a [cloud.Cluster]. LSF knows a host only by its
// name, so an instance's name is made from a template.
package lsfhosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"text/template"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// Runner runs a command, as [cloud.RunCommand] does.
type Runner func(ctx context.Context, argv []string) (stdout, stderr string, err error)

// Cluster runs LSF's commands as this process's user, who must be an administrator.
type Cluster struct {
	runner      Runner
	hostName    *template.Template
	join, leave []*template.Template
	// lacksX is set once bhosts has refused -X, as volclava's does.
	lacksX atomic.Bool
}

// fields is what the templates may use. Host is empty in that of HostName.
type fields struct{ ID, Name, Address, Pool, Host string }

// New checks the templates. It runs nothing.
func New(settings *cloud.Settings, runner Runner) (*Cluster, error) {
	var first error
	parse := func(key string, texts ...string) (parsed []*template.Template) {
		for _, text := range texts {
			t, err := template.New(key).Funcs(template.FuncMap{"dashes": dashes}).Parse(text)
			if err == nil {
				_, err = fill(t, fields{})
			}
			if err != nil {
				first = cmp.Or(first, settings.Errorf(key, "%w", err).Fix("use {{.ID}}, {{.Name}}, {{.Address}}, {{.Pool}} or {{.Host}}"))
			}
			parsed = append(parsed, t)
		}
		return parsed
	}
	c := &Cluster{
		runner:   runner,
		hostName: parse("LSF.HostName", cmp.Or(settings.LSF.HostName, "{{.Name}}"))[0],
		join:     parse("LSF.Join", settings.LSF.Join...),
		leave:    parse("LSF.Leave", settings.LSF.Leave...),
	}
	if first != nil {
		return nil, first
	}
	one, other := cloud.Instance{ID: "a", Name: "b", Address: "10.0.0.1"}, cloud.Instance{ID: "c", Name: "d", Address: "10.0.0.2"}
	if c.nameOf(one) == c.nameOf(other) {
		return nil, settings.Errorf("LSF.HostName", "gives every node the same name").Fix("use {{.Name}} or {{dashes .Address}} in it")
	}
	return c, nil
}

func dashes(address string) string { return strings.ReplaceAll(address, ".", "-") }

func fill(t *template.Template, f fields) (string, error) {
	var text strings.Builder
	err := t.Execute(&text, f)
	return text.String(), err
}

func fieldsOf(i cloud.Instance, host string) fields {
	return fields{ID: i.ID, Name: i.Name, Address: i.Address, Pool: i.Marks.Pool, Host: host}
}

// nameOf returns "" while an instance has no address.
func (c *Cluster) nameOf(i cloud.Instance) string {
	name, err := fill(c.hostName, fieldsOf(i, ""))
	if err != nil || i.Address == "" {
		return ""
	}
	return name
}

// run returns a command's output, or an error in its own words.
func (c *Cluster) run(ctx context.Context, argv ...string) (string, error) {
	stdout, stderr, err := c.runner(ctx, argv)
	if err != nil {
		return "", fmt.Errorf("%s said %.300q: %w", argv[0], strings.TrimSpace(cmp.Or(stderr, stdout)), err)
	}
	return stdout, nil
}

var refusesOption = regexp.MustCompile(`(invalid|illegal) option`)

// Hosts implements [cloud.Cluster]. A name with no domain matches a host in any
// domain, as long as there is only one.
func (c *Cluster) Hosts(ctx context.Context, instances []cloud.Instance) (map[string]cloud.Host, error) {
	listing, err := c.bhosts(ctx)
	if err != nil {
		return nil, err
	}
	hosts, err := parseHosts(listing)
	if err != nil {
		return nil, err
	}
	byName := map[string][]cloud.Host{}
	for _, host := range hosts {
		name := strings.ToLower(host.Name)
		byName[name] = append(byName[name], host)
		if short, _, hasDomain := strings.Cut(name, "."); hasDomain {
			byName[short] = append(byName[short], host)
		}
	}
	found := map[string]cloud.Host{}
	for _, instance := range instances {
		switch matches := byName[strings.ToLower(c.nameOf(instance))]; len(matches) {
		case 0:
		case 1:
			found[instance.ID] = matches[0]
		default:
			return nil, fmt.Errorf("both %s and %s could be %s; put the domain in LSF.HostName", matches[0].Name, matches[1].Name, instance.ID)
		}
	}
	return found, nil
}

// bhosts asks with -X, without which a condensed group would hide its hosts.
func (c *Cluster) bhosts(ctx context.Context) (string, error) {
	if !c.lacksX.Load() {
		listing, err := c.run(ctx, "bhosts", "-w", "-X")
		if err == nil || !refusesOption.MatchString(err.Error()) {
			return listing, err
		}
		c.lacksX.Store(true)
	}
	return c.run(ctx, "bhosts", "-w")
}

var header = []string{"HOST_NAME", "STATUS", "JL/U", "MAX", "NJOBS", "RUN", "SSUSP", "USUSP", "RSV"}

// parseHosts reads `bhosts -w`. NJOBS counts everyone's slots, which bjobs may not show.
func parseHosts(listing string) ([]cloud.Host, error) {
	var hosts []cloud.Host
	begun := false
	for line := range strings.Lines(listing) {
		cells := strings.Fields(line)
		if !begun || len(cells) == 0 {
			begun = begun || slices.Equal(cells, header) // A site's banner may come first.
			continue
		}
		if len(cells) != len(header) || !strings.HasSuffix(line, "\n") {
			return nil, fmt.Errorf("cannot read this line of bhosts: %.200q", line)
		}
		jobs, err := strconv.Atoi(cells[4])
		if err != nil {
			return nil, fmt.Errorf("cannot read NJOBS in this line of bhosts: %.200q", line)
		}
		status := cells[1]
		ready := status == "ok" || strings.HasPrefix(status, "closed") && status != "closed_LIM"
		hosts = append(hosts, cloud.Host{Name: cells[0], Ready: ready, Closed: status == "closed_Adm", Jobs: jobs})
	}
	if len(hosts) == 0 {
		return nil, fmt.Errorf("bhosts listed no host in its usual columns: %.200q", listing)
	}
	return hosts, nil
}

// Join implements [cloud.Cluster].
func (c *Cluster) Join(ctx context.Context, instance cloud.Instance) error {
	return c.runTemplate(ctx, c.join, fieldsOf(instance, c.nameOf(instance)))
}

func (c *Cluster) runTemplate(ctx context.Context, words []*template.Template, f fields) (err error) {
	if len(words) == 0 {
		return nil
	}
	argv := make([]string, len(words))
	for i, word := range words {
		if argv[i], err = fill(word, f); err != nil {
			return err
		}
	}
	_, err = c.run(ctx, argv...)
	return err
}

// Close implements [cloud.Cluster].
func (c *Cluster) Close(ctx context.Context, hosts []string) error {
	return c.badmin(ctx, hosts, "hclose", "-C", "cloud-nodes")
}

// Open implements [cloud.Cluster].
func (c *Cluster) Open(ctx context.Context, hosts []string) error {
	return c.badmin(ctx, hosts, "hopen")
}

func (c *Cluster) badmin(ctx context.Context, hosts []string, words ...string) error {
	if len(hosts) == 0 {
		return nil // badmin would act on this very host.
	}
	_, err := c.run(ctx, slices.Concat([]string{"badmin"}, words, hosts)...)
	return err
}

// nothingToKill is what bkill says, with a failure's status, when all is well.
var nothingToKill = regexp.MustCompile(`No matching job|No unfinished job|is in progress|already finished`)

// Remove implements [cloud.Cluster]. It closes the host first, since LSF goes on
// sending jobs to a dead one for a while.
func (c *Cluster) Remove(ctx context.Context, instance cloud.Instance, host string) error {
	if host == "" {
		return errors.New("the host has no name") // bkill would take that as any host.
	}
	if err := c.Close(ctx, []string{host}); err != nil {
		return err
	}
	if _, err := c.run(ctx, "bkill", "-r", "-u", "all", "-m", host, "0"); err != nil && !nothingToKill.MatchString(err.Error()) {
		return err
	}
	return c.runTemplate(ctx, c.leave, fieldsOf(instance, host))
}
