package address

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base32"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

const (
	// identityFile has the key and the certificate, and certificateFile only the latter.
	identityFile    = "remote.pem"
	certificateFile = "remote.crt"
	// fingerprintBytes of a SHA-256 are far beyond a search for a second certificate that has them.
	fingerprintBytes = 20
)

// Identity is the key and the certificate of a queue, on whichever host it is
// served. It signs each service's own certificate. To show it as a client proves
// that one can enter the state directory.
type Identity struct{ tls.Certificate }

// OwnIdentity returns the identity in dir, which the caller must hold. It makes
// one the first time.
func OwnIdentity(dir string) (Identity, error) {
	if id, err := readIdentity(dir); !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	made, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "lsf-dispatch queue " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
	if err == nil {
		err = Identity{made}.save(dir)
	}
	if err != nil {
		return Identity{}, fmt.Errorf("cannot make the queue's key: %w", err)
	}
	return readIdentity(dir)
}

func (id Identity) save(dir string) error {
	key, err := x509.MarshalPKCS8PrivateKey(id.PrivateKey)
	if err != nil {
		return err
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Certificate[0]})
	if err := private.WriteFile(filepath.Join(dir, certificateFile), bytes.NewReader(certificate), 0o600, true); err != nil {
		return err
	}
	both := append(certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	return private.WriteFile(filepath.Join(dir, identityFile), bytes.NewReader(both), 0o600, true)
}

func readIdentity(dir string) (Identity, error) {
	path := filepath.Join(dir, identityFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Identity{}, err
	}
	if info, err := os.Stat(path); err == nil && !private.Owns(info) && os.Geteuid() != 0 { // A submit would give it our environment.
		return Identity{}, fmt.Errorf("another user serves %s, so you %w", dir, ErrUnfit)
	}
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return Identity{}, advice.Errorf("%s is damaged: %w", path, err).Fix("remove it and restart the service, and then make each named token anew")
	}
	return Identity{pair}, nil
}

// issue makes a key and its certificate, which signer signs, or else that key
// itself. The certificate holds at any date, so no host's clock matters.
func issue(template *x509.Certificate, signer *Identity) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template.NotBefore, template.NotAfter = time.Unix(0, 0), time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
	parent := tls.Certificate{Leaf: template, PrivateKey: key}
	if signer != nil {
		parent = signer.Certificate
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, &key.PublicKey, parent.PrivateKey)
	return tls.Certificate{Certificate: append([][]byte{der}, parent.Certificate...), PrivateKey: key}, err
}

// Fingerprint is a short text by which [Trusting] knows the identity.
func (id Identity) Fingerprint() string { return fingerprintOf(id.Leaf) }

func fingerprintOf(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.Raw)
	return base32.StdEncoding.EncodeToString(sum[:fingerprintBytes])
}

// serverConfig has a new certificate for the hosts, which are names or addresses.
// Only clients such as curl look at those.
func (id Identity) serverConfig(hosts []string) (*tls.Config, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "lsf-dispatch service"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	own, err := issue(template, &id)
	owners := x509.NewCertPool()
	owners.AddCert(id.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{own}, MinVersion: tls.VersionTLS13,
		ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: owners,
	}, err
}

// IsOwner reports whether the client of a [ListenRemote] has shown the identity.
func IsOwner(state *tls.ConnectionState) bool { return state != nil && len(state.VerifiedChains) > 0 }

// ErrImpostor is wrapped by the error of a connection to a server that is not the queue's.
var ErrImpostor = errors.New("the server's certificate is not this queue's")

// Trusting returns a client's settings that accept a service of the identity with
// that fingerprint, under any host name. They accept another server only if
// orElse, which may be nil, finds no fault with its chain of certificates.
func Trusting(fingerprint string, orElse func(chain []*x509.Certificate) error) *tls.Config {
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection takes the place of the usual check.
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			// Anyone can send the identity's certificate along, so it must have signed the server's.
			signed := slices.ContainsFunc(chain, func(c *x509.Certificate) bool {
				return fingerprintOf(c) == fingerprint && chain[0].CheckSignatureFrom(c) == nil
			})
			switch {
			case signed:
				return nil
			case orElse != nil:
				return orElse(chain)
			}
			return ErrImpostor
		},
	}
}
