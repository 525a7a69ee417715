package arvadostest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// BrokenMountsVariable lists, in a job's environment, the hosts whose arv-mount is broken.
const BrokenMountsVariable = "ARVADOSTEST_BROKEN_MOUNTS"

// CrunchRunMain is the stand-in for crunch-run as a program, and returns its
// exit status. The last argument is the container's uuid, and the environment
// names the fake Arvados. Unlike crunch-run it insists on the right
// GatewayAuthSecret, so that a test cannot overlook a wrong one.
func CrunchRunMain(args []string) int {
	if err := crunchRunProcess(args); err != nil {
		fmt.Fprintln(os.Stderr, "crunch-run:", err)
		return 1
	}
	return 0
}

func crunchRunProcess(args []string) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	remote := Remote{Host: os.Getenv("ARVADOS_API_HOST"), Token: os.Getenv("ARVADOS_API_TOKEN")}
	if len(args) == 0 || remote.Host == "" || remote.Token == "" {
		return errors.New("need a container uuid, ARVADOS_API_HOST and ARVADOS_API_TOKEN")
	}
	if slices.Contains(strings.Fields(os.Getenv(BrokenMountsVariable)), os.Getenv("HOSTNAME")) {
		remote.Node = FailMount
	}
	uuid := args[len(args)-1]
	mac := hmac.New(sha256.New, []byte(remote.Token))
	mac.Write([]byte(uuid))
	if os.Getenv("GatewayAuthSecret") != hex.EncodeToString(mac.Sum(nil)) {
		return errors.New("GatewayAuthSecret is missing or wrong")
	}
	remote.Client = &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: os.Getenv("ARVADOS_API_HOST_INSECURE") == "1"},
	}}
	return remote.CrunchRun(context.Background(), uuid, signals)
}
