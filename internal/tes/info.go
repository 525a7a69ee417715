package tes

import (
	"cmp"
	"net/http"
	"net/url"
)

func (s server) description() string { return "Runs tasks in containers, as " + s.Scheduler + " jobs." }

type serviceInfo struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	Type         serviceType  `json:"type"`
	Description  string       `json:"description"`
	Organization organization `json:"organization"`
	Version      string       `json:"version"`
	Storage      []string     `json:"storage"`
	Parameters   []string     `json:"tesResources_backend_parameters"`
}

type serviceType struct {
	Group    string `json:"group"`
	Artifact string `json:"artifact"`
	Version  string `json:"version"`
}

type organization struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// serviceInfo knows of the organization only the address by which it was reached.
func (s server) serviceInfo(r *http.Request) (any, error) {
	site := url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil {
		site.Scheme = "https"
	}
	return serviceInfo{
		ID: s.Name, Name: s.Name, Description: s.description(), Version: cmp.Or(s.Version, "unknown"),
		Type:         serviceType{Group: "org.ga4gh", Artifact: "tes", Version: "1.1.0"},
		Organization: organization{Name: site.Hostname(), URL: site.String()},
		Storage:      s.storage(), Parameters: supported(s.AllowedOptions).names(),
	}, nil
}

// oldServiceInfo is for tasks/service-info, the route before TES 1.0.
func (s server) oldServiceInfo() any {
	return struct {
		Name    string   `json:"name"`
		Doc     string   `json:"doc"`
		Storage []string `json:"storage"`
	}{s.Name, s.description(), s.storage()}
}

func (s server) storage() []string {
	urls := []string{}
	for _, dir := range s.AllowedDirectories {
		urls = append(urls, (&url.URL{Scheme: "file", Path: dir}).String())
	}
	if _, fetches := s.staging.(byRunner); fetches {
		for _, bucket := range s.AllowedBuckets {
			urls = append(urls, "s3://"+bucket)
		}
	}
	return urls
}
