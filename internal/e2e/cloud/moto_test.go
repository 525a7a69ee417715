//go:build cloud

package cloud

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/cloudtest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// The tests share one moto, which is slow to start.
var (
	motoURL  string
	stopMoto = func() {}
)

func startMoto(c *check.C) string {
	if motoURL == "" {
		cmd := exec.Command(tool("cloud/bin/moto_server"), "-H", "127.0.0.1", "-p", "0")
		cmd.Env = dummyAWS
		moto := testkit.Start(c, cmd)
		stopMoto = moto.Kill
		motoURL = moto.AwaitLog(c, `Running on (http://127\.0\.0\.1:\d+)`)
	}
	return motoURL
}

// front stands before moto, and adds what EC2 does and moto does not: it honours
// a launch's token, launches the most that is asked for, lets a termination be
// repeated, and can fail.
type front struct {
	moto string

	mu       sync.Mutex
	fault    cloudtest.Fault
	launches map[string]pastLaunch // By token.
}

type pastLaunch struct {
	request string
	reply   []byte
}

var ec2Errors = map[cloudtest.Fault]struct {
	status int
	code   string
}{
	cloudtest.NoCapacity:    {500, "InsufficientInstanceCapacity"},
	cloudtest.OverQuota:     {400, "VcpuLimitExceeded"},
	cloudtest.TooManyCalls:  {503, "RequestLimitExceeded"},
	cloudtest.Forbidden:     {403, "UnauthorizedOperation"},
	cloudtest.InternalError: {500, "InternalError"},
}

func startEC2(c *check.C) (*front, *httptest.Server) {
	f := &front{moto: startMoto(c), launches: map[string]pastLaunch{}}
	return f, httptest.NewServer(f)
}

func (f *front) spoil(fault cloudtest.Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	answer := f.forward
	if r.Form.Get("Action") == "RunInstances" && r.Form.Get("DryRun") == "" {
		answer = f.launch
	}
	status, reply := answer(r.Header, r.Form)
	if r.Form.Get("Action") == "TerminateInstances" && bytes.Contains(reply, []byte("InvalidNetworkInterfaceID.NotFound")) {
		status, reply = http.StatusOK, []byte("<TerminateInstancesResponse/>") // moto deletes the interface a second time.
	}
	w.WriteHeader(status)
	_, _ = w.Write(reply)
}

func (f *front) forward(header http.Header, form url.Values) (int, []byte) {
	request, _ := http.NewRequest(http.MethodPost, f.moto, strings.NewReader(form.Encode()))
	request.Header = header
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return ec2Error(http.StatusBadGateway, "MotoIsAway")
	}
	defer func() { _ = reply.Body.Close() }()
	body, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, body
}

func (f *front) launch(header http.Header, form url.Values) (int, []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fault, token, request := f.fault, form.Get("ClientToken"), form.Encode()
	f.fault = ""
	switch past, repeated := f.launches[token]; {
	case repeated && past.request == request:
		return http.StatusOK, past.reply
	case repeated:
		return ec2Error(http.StatusBadRequest, "IdempotentParameterMismatch")
	case ec2Errors[fault].code != "":
		return ec2Error(ec2Errors[fault].status, ec2Errors[fault].code)
	case fault != cloudtest.RoomForOne:
		form.Set("MinCount", form.Get("MaxCount"))
	}
	status, reply := f.forward(header, form)
	if status == http.StatusOK {
		f.launches[token] = pastLaunch{request, reply}
	}
	if fault == cloudtest.LostReply {
		panic(http.ErrAbortHandler)
	}
	return status, reply
}

func ec2Error(status int, code string) (int, []byte) {
	return status, fmt.Appendf(nil, "<Response><Errors><Error><Code>%s</Code><Message>No.</Message></Error></Errors></Response>", code)
}
