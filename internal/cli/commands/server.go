package commands

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	serving "github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
)

// maxCredentialBytes bounds a file with a token or with certificates.
const maxCredentialBytes = 4 << 20

// serverFlags reach a built-in queue by its URL, with no state directory.
type serverFlags struct {
	url, tokenFile, caFile string
	// root knows whether --state-dir or --config was given.
	root func() *cobra.Command
}

// serverVariables are the names of the variables that stand in for the flags.
type serverVariables struct{ url, token, caFile string }

func serverVariablesOf(program string) serverVariables {
	return serverVariables{serving.Variable(program, "_SERVER"), serving.Variable(program, "_TOKEN"), serving.Variable(program, "_SERVER_CA")}
}

// unset keeps them from the environment that submit captures. The queue would
// store the token, and give it to whatever the task runs.
func (v serverVariables) unset() {
	for _, name := range []string{v.url, v.token, v.caFile} {
		_ = os.Unsetenv(name) // It cannot fail on Linux.
	}
}

func (a *app) addServerFlags(cmd *cobra.Command) {
	flags, variables := cmd.PersistentFlags(), serverVariablesOf(a.program)
	flags.StringVar(&a.server.url, "server", "", "use the queue at `URL`, with a token (default $"+variables.url+")")
	flags.StringVar(&a.server.tokenFile, "token-file", "", "for --server, read the token from `FILE`, not $"+variables.token)
	flags.StringVar(&a.server.caFile, "server-ca", "", "for --server, trust the certificates in `FILE` (default $"+variables.caFile+")")
	a.server.root = cmd.Root
}

// serverAddress returns how to reach the server that the user has named. Its URL
// is empty if there is none. A flag that names another queue wins over the variable.
func (a *app) serverAddress() (o client.Options, err error) {
	f, variables := a.server, serverVariablesOf(a.program)
	defer variables.unset()
	global := f.root().PersistentFlags()
	if !global.Changed("state-dir") && !global.Changed("config") {
		f.url = cmp.Or(f.url, os.Getenv(variables.url))
	}
	switch {
	case f.url != "" && global.Changed("state-dir"):
		return o, advice.Errorf("--server and --state-dir each name a queue").Fix("give only one")
	case f.url == "" && f.tokenFile+f.caFile != "":
		return o, advice.Errorf("--token-file and --server-ca are only for a server").Fix("add --server URL")
	case f.url == "":
		return o, nil
	}
	first, standbys, err := parseServers(f.url)
	if err != nil {
		return o, err
	}
	o.URL, o.Standbys = first.String(), standbys
	if o.Token, err = readToken(f.tokenFile, variables.token); err != nil {
		return o, err
	}
	o.TLS, err = trustFor(first.Hostname(), o.Token, cmp.Or(f.caFile, os.Getenv(variables.caFile)))
	return o, err
}

// parseServers reads a URL, and those of any standbys after commas. Of these it
// returns each HOST:PORT. A URL with no scheme is taken for https.
func parseServers(list string) (first *url.URL, standbys []string, err error) {
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "https://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery+u.Fragment != "" {
			// It is not quoted, since it may hold a password.
			return nil, nil, advice.Errorf("cannot read the server's URL").Fix("write https://HOST:PORT")
		}
		switch {
		case first == nil:
			first = u
		case u.Scheme != first.Scheme:
			return nil, nil, advice.Errorf("the servers' URLs mix http and https").Fix("use the same for all")
		default:
			standbys = append(standbys, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
		}
	}
	return first, standbys, nil
}

// oneWord is what a header can carry as a token.
var oneWord = lazy.Regexp(`^[!-~]+$`)

func readToken(file, variable string) (string, error) {
	text, source := os.Getenv(variable), "$"+variable
	if file != "" {
		data, err := readCredential(file)
		if err != nil {
			return "", fmt.Errorf("cannot read the token: %w", err)
		}
		text, source = data, file
	}
	switch token := strings.TrimSpace(text); {
	case token == "" && file == "":
		return "", advice.Errorf("a server needs a token").Fix("give --token-file FILE or set %s; the queue's owner makes one with `token create`", source)
	case !oneWord().MatchString(token):
		return "", advice.Errorf("%s does not hold a token", source).Fix("put there the one word that `token create` printed, and nothing else")
	default:
		return token, nil
	}
}

// trustFor accepts the queue that made the token. Else the server's certificate
// must be for host, and come from one in caFile, or with none from one that the
// system trusts.
func trustFor(host, token, caFile string) (*tls.Config, error) {
	var roots *x509.CertPool
	if caFile != "" {
		text, err := readCredential(caFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the server's certificate: %w", err)
		}
		roots = x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(text)) {
			return nil, advice.Errorf("%s holds no certificate", caFile).Fix("give a PEM file, such as remote.crt from the state directory")
		}
	}
	return address.Trusting(access.FingerprintIn(token), func(chain []*x509.Certificate) error {
		between := x509.NewCertPool()
		for _, certificate := range chain[1:] {
			between.AddCert(certificate)
		}
		if _, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: between}); err != nil {
			return advice.Errorf("the server's certificate is not known to be the queue's, so nothing was sent: %w", err).
				Fix("check the URL, and that the token is from that queue's `token create`; or give --server-ca FILE")
		}
		return nil
	}), nil
}

// readCredential returns the text of a small file, however an editor has saved it.
func readCredential(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxCredentialBytes), unicode.BOMOverride(transform.Nop)))
	return string(text), err
}
