package gce

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// firewall is a rule. Two of them stand for a security group.
type firewall struct {
	Name         string    `json:"name"`
	Description  string    `json:"description"`
	Network      string    `json:"network"`
	TargetTags   []string  `json:"targetTags"`
	SourceTags   []string  `json:"sourceTags,omitempty"`
	SourceRanges []string  `json:"sourceRanges,omitempty"`
	Allowed      []allowed `json:"allowed"`
}

type allowed struct {
	Protocol string   `json:"IPProtocol"`
	Ports    []string `json:"ports,omitempty"`
}

// mark is the description of our rules, which cannot have labels.
func (a *Account) mark() string { return cloud.ClusterTag + "=" + a.cluster }

func (a *Account) ruleNames() (members, ssh string) {
	return a.networkTag() + "--members", a.networkTag() + "--ssh"
}

// MakeGroup implements [cloud.Account].
func (a *Account) MakeGroup(ctx context.Context, _ string, sshFrom []string) error {
	made, err := a.Groups(ctx)
	if err != nil {
		return err
	}
	members, ssh := a.ruleNames()
	rules := []firewall{{Name: members, SourceTags: []string{a.networkTag()}, Allowed: []allowed{{Protocol: "all"}}}}
	if len(sshFrom) > 0 { // A rule with no source would admit everyone.
		rules = append(rules, firewall{Name: ssh, SourceRanges: sshFrom, Allowed: []allowed{{"tcp", []string{"22"}}}})
	}
	for _, rule := range rules {
		if slices.Contains(made, rule.Name) {
			continue
		}
		rule.Description, rule.Network, rule.TargetTags = a.mark(), a.network(), []string{a.networkTag()}
		if _, err := a.change(ctx, http.MethodPost, "global", "firewalls", rule); err != nil {
			return fmt.Errorf("cannot make the firewall rule %s: %w", rule.Name, err)
		}
	}
	return nil
}

// Groups implements [cloud.Account].
func (a *Account) Groups(ctx context.Context) (names []string, err error) {
	members, ssh := a.ruleNames()
	for _, name := range []string{members, ssh} {
		var rule firewall
		if err := a.call(ctx, http.MethodGet, a.project+"/global/firewalls/"+name, nil, &rule); err != nil && !hasStatus(err, http.StatusNotFound) {
			return nil, classify(err)
		}
		if rule.Description == a.mark() {
			names = append(names, name)
		}
	}
	return names, nil
}

// DeleteGroups implements [cloud.Account].
func (a *Account) DeleteGroups(ctx context.Context) error {
	names, err := a.Groups(ctx)
	for _, name := range names {
		_, failure := a.change(ctx, http.MethodDelete, "global", "firewalls/"+name, nil)
		err = cmp.Or(err, failure)
	}
	return err
}
