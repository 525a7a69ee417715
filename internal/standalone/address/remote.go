package address

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

// remoteFile stays when its service stops, so that the next can take the same port.
const remoteFile = "remote.json"

// Remote is where a service listens for other hosts.
type Remote struct {
	Holder
	Port int `json:"port"`
	// Hosts are the names and addresses to try, the likeliest first.
	Hosts []string `json:"hosts"`
}

// Addresses returns each HOST:PORT.
func (r Remote) Addresses() (all []string) {
	for _, host := range r.Hosts {
		all = append(all, net.JoinHostPort(host, strconv.Itoa(r.Port)))
	}
	return all
}

// LastRemote returns what the last service to listen for other hosts recorded.
func LastRemote(dir string) (r Remote) {
	data, _ := os.ReadFile(filepath.Join(dir, remoteFile))
	if json.Unmarshal(data, &r) != nil {
		return Remote{}
	}
	return r
}

// CurrentRemote returns where the holder of dir listens for other hosts, if it does.
func CurrentRemote(dir string) (Remote, bool) {
	holder, known := Lookup(dir)
	remote := LastRemote(dir)
	return remote, known && remote.Host == holder.Host && remote.PID == holder.PID && len(remote.Hosts) > 0
}

// ListenRemote puts TLS on a TCP listener, and records it for the commands that
// see dir, which the caller must hold.
func ListenRemote(dir string, l net.Listener) (net.Listener, Remote, error) {
	bound := l.Addr().(*net.TCPAddr)
	remote := Remote{Holder: Self(), Port: bound.Port, Hosts: hostsOf(bound.IP)}
	id, err := OwnIdentity(dir)
	if err != nil {
		return nil, remote, err
	}
	config, err := id.serverConfig(append([]string{"localhost", "127.0.0.1", remote.Host}, remote.Hosts...))
	if err != nil {
		return nil, remote, fmt.Errorf("cannot make the service's certificate: %w", err)
	}
	data, err := json.Marshal(remote)
	if err == nil {
		err = private.WriteFile(filepath.Join(dir, remoteFile), bytes.NewReader(data), 0o600, false)
	}
	if err != nil {
		return nil, remote, fmt.Errorf("cannot record the service's address: %w", err)
	}
	return tls.NewListener(l, config), remote, nil
}

// hostsOf returns the ways to name a listener that is bound to ip. Compute nodes
// often cannot look up a login node's name, or reach only one of its networks.
func hostsOf(ip net.IP) []string {
	if !ip.IsUnspecified() {
		return []string{ip.String()}
	}
	hosts := []string{Self().Host}
	own, _ := net.InterfaceAddrs() // The name may be enough.
	for _, one := range own {
		if network, ok := one.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts
}

// DialRemote connects to the [CurrentRemote] as the owner of dir. Nothing is sent to a
// server that does not show that it is this queue's.
func DialRemote(ctx context.Context, dir string, remote Remote) (net.Conn, error) {
	// A service that stands still takes connections, and never shakes hands.
	const timeout = 10 * time.Second
	id, err := readIdentity(dir)
	if err != nil {
		return nil, err
	}
	config := Trusting(id.Fingerprint(), nil)
	config.Certificates = []tls.Certificate{id.Certificate}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return httpapi.DialFirst(ctx, &tls.Dialer{NetDialer: httpapi.TCPDialer(), Config: config}, remote.Addresses())
}
