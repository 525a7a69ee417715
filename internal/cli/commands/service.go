package commands

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	serving "github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
)

// probeTimeout is how long each of several addresses has to answer.
const probeTimeout = 5 * time.Second

var errNoQueue = errors.New("this needs the built-in queue, and the upstream in these settings is Arvados")

// service is the way to a running service.
type service struct {
	// arvados is set if that is the upstream; queue then answers nothing.
	arvados bool
	// pipefail is set if the settings, ours or the service's, ask for it.
	pipefail bool
	// pack is set if our settings make packing the default. The service's may differ.
	pack bool
	// render tells bsub's commands by our settings, for when no service can.
	render  standalone.Renderer
	address client.Options
	queue   *client.Client
	manage  *manage.Client
}

func newService(address client.Options) *service {
	queue := client.New(address)
	return &service{address: address, queue: queue, manage: manage.NewClient(queue.Transport())}
}

func newArvadosService(address client.Options, token config.Secret) *service {
	address.Token = string(token)
	s := newService(address)
	s.arvados = true
	return s
}

// locate finds the built-in queue by its URL or its state directory, and Arvados's
// dispatcher by its address. Of several, it prefers the one that is not a standby.
func (a *app) locate(ctx context.Context) (*service, error) {
	if server, err := a.serverAddress(); err != nil {
		return nil, err
	} else if server.URL != "" {
		return newService(server), nil
	}
	cfg, err := a.settings()
	if err != nil {
		return nil, err
	}
	if cfg.Cluster == nil {
		s := newService(client.Options{StateDir: cfg.StateDir})
		s.render = serving.BsubRenderer(cfg)
		s.pack = cfg.Standalone.Pack && !a.direct
		s.pipefail = cfg.Standalone.Pipefail || address.Pipefail(cfg.StateDir)
		return s, nil
	}
	addresses, err := addressesOf(cfg)
	if err != nil {
		return nil, err
	}
	if len(addresses) == 1 {
		return newArvadosService(addresses[0], cfg.Management.Token), nil
	}
	var standby *service
	var failures []error
	for _, address := range addresses {
		s := newArvadosService(address, cfg.Management.Token)
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		status, err := s.manage.Status(ctx)
		cancel()
		s.queue.Close()
		switch {
		case err != nil:
			failures = append(failures, err)
		case !status.Standby:
			return s, nil
		default:
			standby = cmp.Or(standby, s)
		}
	}
	if standby == nil {
		return nil, errors.Join(failures...)
	}
	return standby, nil
}

// suggestSystemd adds the next step if nothing listens at the address of Arvados's dispatcher.
func (a *app) suggestSystemd(err error) error {
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return advice.Errorf("%w", err).Fix("on its host, see whether it runs with `systemctl status %s`, and why not with `journalctl -u %[1]s`", a.program)
}

// addressesOf lists the public addresses, then those that work only on the service's host.
func addressesOf(cfg *config.Config) ([]client.Options, error) {
	endpoints, err := endpoint.All(cfg)
	var addresses []client.Options
	add := func(url string, e endpoint.Endpoint) {
		if slices.ContainsFunc(addresses, func(o client.Options) bool { return o.URL == url }) {
			return
		}
		trust := &tls.Config{InsecureSkipVerify: cfg.Cluster.TLS.Insecure}
		if url == e.LocalURL() && !trust.InsecureSkipVerify {
			pin(trust, e.TLS.Certificate)
		}
		addresses = append(addresses, client.Options{URL: url, TLS: trust, Patience: time.Nanosecond})
	}
	for _, e := range endpoints {
		add(e.URL, e)
	}
	for _, e := range endpoints {
		add(e.LocalURL(), e)
	}
	return addresses, err
}

// pin makes trust accept the certificate in the service's own settings, and no
// other, if that file can be read: it will seldom name localhost.
func pin(trust *tls.Config, path string) {
	data, _ := os.ReadFile(path)
	block, rest := pem.Decode(data)
	for block != nil && block.Type != "CERTIFICATE" {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return
	}
	trust.InsecureSkipVerify = true // VerifyConnection takes the place of the usual check.
	trust.VerifyConnection = func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, block.Bytes) {
			return errors.New("the server's certificate is not the one in " + path)
		}
		return nil
	}
}

// patientQueue returns a client whose calls outlast a restart of the service.
func (s *service) patientQueue() *client.Client {
	patient := s.address
	patient.Patience = time.Hour
	return client.New(patient)
}
