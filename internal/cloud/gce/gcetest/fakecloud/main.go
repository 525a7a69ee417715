// Fakecloud is a cloud on the loopback interface, for the demo and for trials.
// An instance is its start-up script, run here by sh with INSTANCE_NAME and
// INSTANCE_ADDRESS set. It stops when the script ends, and SIGTERM cuts its power.
//
// It writes its address to DIR/url and a dummy key to DIR/key.json.
// `fakecloud reclaim NAME` takes an instance back from the one that runs in DIR.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/gce/gcetest"
)

func main() {
	dir := flag.String("dir", ".", "where to write url and key.json")
	prefix := flag.String("prefix", "", "how addresses begin, such as 10.0.0.")
	short := flag.String("short", "", "zones with no capacity, separated by commas")
	flag.Parse()
	var err error
	if flag.Arg(0) == "reclaim" {
		err = reclaim(*dir, flag.Arg(1))
	} else {
		err = serve(*dir, gcetest.Options{Prefix: *prefix, Short: strings.Split(*short, ","), Boot: boot})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "fakecloud:", err)
		os.Exit(1)
	}
}

func reclaim(dir, name string) error {
	url, err := os.ReadFile(filepath.Join(dir, "url"))
	if err != nil {
		return err
	}
	reply, err := http.Post(string(url)+"/reclaim/"+name, "", nil)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

func serve(dir string, options gcetest.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	cloud := gcetest.New(options)
	defer cloud.Reclaim()
	server := httptest.NewServer(cloud)
	defer server.Close()
	key, err := gcetest.KeyFile(server.URL)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "key.json"), key, 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "url"), []byte(server.URL), 0o600); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func boot(vm gcetest.VM, halted func()) (powerOff func()) {
	power, cut := context.WithCancel(context.Background())
	cmd := exec.CommandContext(power, "sh", "-c", vm.Script)
	cmd.Env = append(os.Environ(), "INSTANCE_NAME="+vm.Name, "INSTANCE_ADDRESS="+vm.Address)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	ended := make(chan struct{})
	go func() {
		_ = cmd.Run() // However it ends, the machine has stopped.
		close(ended)
		halted()
	}()
	return func() {
		cut()
		<-ended
	}
}
