// Package endpoint says where the service's TCP port is: for the service, which
// opens it, and for the commands that look for it.
package endpoint

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

const (
	internalURLs = "Cluster.Services.DispatchLSF.InternalURLs"
	// Variable names the entry of Arvados's InternalURLs that this process is.
	Variable = "ARVADOS_SERVICE_INTERNAL_URL"
)

// Endpoint is one place where the service may listen.
type Endpoint struct {
	// URL is where clients reach it, perhaps through a proxy.
	URL string
	// Address is the HOST:PORT that the service binds.
	Address string
	// TLS is empty for plain HTTP.
	TLS config.TLS
	// Unlisted is set if Variable names a URL that the settings lack.
	Unlisted bool
}

// LocalURL is where a client on the service's own host reaches it.
func (e Endpoint) LocalURL() string {
	host, port, _ := net.SplitHostPort(e.Address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if e.TLS.Certificate != "" {
		u.Scheme = "https"
	}
	return u.String()
}

// All returns the places that the settings allow, in the order to try them.
// For the built-in queue there may be none.
func All(cfg *config.Config) ([]Endpoint, error) {
	if cfg.Management.Listen != "" {
		e := Endpoint{Address: cfg.Management.Listen, TLS: cfg.Management.TLS}
		e.URL = e.LocalURL()
		return []Endpoint{e}, nil
	}
	if cfg.Cluster == nil {
		return nil, nil
	}
	entries := cfg.Cluster.Services.DispatchLSF.InternalURLs
	urls := slices.Sorted(maps.Keys(entries))
	if want := os.Getenv(Variable); want != "" {
		i := slices.IndexFunc(urls, func(u string) bool { return strings.TrimSuffix(u, "/") == strings.TrimSuffix(want, "/") })
		if i < 0 {
			e, err := fromURL(cfg, Variable, want, want)
			e.Unlisted = true
			return []Endpoint{e}, err
		}
		urls = urls[i : i+1]
	}
	var all []Endpoint
	unusable := advice.Errorf("%s: there is no address to listen on", cfg.Where(internalURLs)).Fix(`add one, such as "http://localhost:9009": {}`)
	for _, u := range urls {
		// An entry that this host cannot use may be meant for another.
		if e, err := fromURL(cfg, cfg.Where(internalURLs+"."+u), u, cmp.Or(entries[u].ListenURL, u)); err != nil {
			unusable = err
		} else {
			all = append(all, e)
		}
	}
	if len(all) == 0 {
		return nil, unusable
	}
	return all, nil
}

func fromURL(cfg *config.Config, where, public, listen string) (Endpoint, error) {
	u, err := url.Parse(listen)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Endpoint{}, advice.Errorf("%s: not a URL to listen on", where).Fix("write http://HOST:PORT or https://HOST:PORT")
	}
	e := Endpoint{URL: strings.TrimSuffix(public, "/")}
	port := "80"
	if u.Scheme == "https" {
		port = "443"
		e.TLS = cmp.Or(cfg.Management.TLS, config.TLS{Certificate: cfg.Cluster.TLS.Certificate, Key: cfg.Cluster.TLS.Key})
		if e.TLS.Certificate == "" || e.TLS.Key == "" {
			return Endpoint{}, advice.Errorf("%s: https needs a certificate", where).Fix("set TLS.Certificate and TLS.Key, or an http ListenURL behind a proxy")
		}
	}
	e.Address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	return e, nil
}

// Listen opens the first of the endpoints that binds, and returns it with the
// port that it got. If one was taken, the error wraps [syscall.EADDRINUSE].
func Listen(endpoints []Endpoint) (net.Listener, Endpoint, error) {
	failure := errors.New("no address to listen on")
	for i, e := range endpoints {
		l, err := net.Listen("tcp", e.Address)
		if err != nil {
			if err = explain(e.Address, err); i > 0 {
				err = fmt.Errorf("%w. Also %w", failure, err)
			}
			failure = err
			continue
		}
		host, _, _ := net.SplitHostPort(e.Address)
		_, port, _ := net.SplitHostPort(l.Addr().String())
		e.Address = net.JoinHostPort(host, port)
		if e.TLS.Certificate == "" {
			return l, e, nil
		}
		cert := &certificate{files: e.TLS}
		if _, err := cert.get(nil); err != nil {
			return nil, e, errors.Join(err, l.Close())
		}
		return tls.NewListener(l, &tls.Config{GetCertificate: cert.get, MinVersion: tls.VersionTLS12}), e, nil
	}
	return nil, Endpoint{}, failure
}

func explain(address string, err error) error {
	fix := "name an address of this host"
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		fix = "stop what listens there, such as another dispatcher, or choose another port"
	case errors.Is(err, syscall.EACCES):
		fix = "choose a port above 1023"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return advice.Errorf("cannot listen on %s: %w", address, err).Fix("%s", fix)
}
