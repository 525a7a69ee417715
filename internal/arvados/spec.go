package arvados

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

const (
	mebibyte = 1 << 20
	// keepBlock is the size of a block in Arvados's storage.
	keepBlock = 64 * mebibyte
	// loadBatch is small because mounts can be megabytes.
	loadBatch = 200

	// These are beyond any host, and keep the arithmetic from overflowing.
	maxBytes   = 1 << 53
	maxCount   = 1 << 20
	maxSeconds = 100 * 365 * 24 * 3600
)

var demandFields = []string{"uuid", "container_image", "mounts", "runtime_constraints", "scheduling_parameters", "runtime_user_uuid"}

// demand is what a container asks for. It never changes.
type demand struct {
	UUID   string `json:"uuid"`
	User   string `json:"runtime_user_uuid"`
	Image  string `json:"container_image"`
	Mounts map[string]struct {
		Kind     string `json:"kind"`
		Capacity int64  `json:"capacity"`
	} `json:"mounts"`
	Constraints struct {
		VCPUs         int64      `json:"vcpus"`
		RAM           int64      `json:"ram"`
		KeepCacheRAM  int64      `json:"keep_cache_ram"`
		KeepCacheDisk int64      `json:"keep_cache_disk"`
		GPU           *gpuDemand `json:"gpu"` // From Arvados 3.1.
		CUDA          struct {
			DeviceCount int64  `json:"device_count"`
			Driver      string `json:"driver_version"`
			Capability  string `json:"hardware_capability"`
		} `json:"cuda"`
	} `json:"runtime_constraints"`
	Scheduling struct {
		MaxRunTime  int64    `json:"max_run_time"`
		Partitions  []string `json:"partitions"`
		Preemptible bool     `json:"preemptible"`
		Supervisor  bool     `json:"supervisor"`
	} `json:"scheduling_parameters"`

	// flaw is why the record could not be read.
	flaw error
}

type gpuDemand struct {
	Stack       string   `json:"stack"`
	DeviceCount int64    `json:"device_count"`
	Driver      string   `json:"driver_version"`
	Targets     []string `json:"hardware_target"`
	VRAM        int64    `json:"vram"`
}

func (d demand) id() string { return d.UUID }

// UnmarshalJSON keeps a flaw to its own record, so that the others still load.
func (d *demand) UnmarshalJSON(text []byte) error {
	type plain demand
	d.flaw = json.Unmarshal(text, (*plain)(d))
	if e, ok := errors.AsType[*json.UnmarshalTypeError](d.flaw); ok {
		d.flaw = fmt.Errorf("%s cannot be a %s", e.Field, clip(e.Value, 50))
	}
	return nil
}

// Load returns what it takes to run each container, which is the same for
// every attempt.
func (u *Upstream) Load(ctx context.Context, containers []dispatch.Container) (map[string]dispatch.Spec, error) {
	ids := make([]string, len(containers))
	for i, c := range containers {
		ids[i] = c.ID
	}
	demands, err := fetch(ctx, u, ids, demandFields, loadBatch, func(id string) demand {
		return demand{UUID: id, flaw: fmt.Errorf("it is larger than %d MiB", u.api.maxReply/mebibyte)}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot load containers: %w", err)
	}
	specs := make(map[string]dispatch.Spec, len(demands))
	for id, d := range demands {
		specs[id] = u.spec(d)
	}
	return specs, nil
}

func (u *Upstream) spec(d demand) dispatch.Spec {
	if err := cmp.Or(d.flaw, d.checkRanges()); err != nil {
		return dispatch.Spec{Unrunnable: "cannot use the container's record: " + err.Error()}
	}
	site, asks := &u.cluster.Containers, &d.Constraints
	spec := dispatch.Spec{
		Size: dispatch.Size{
			CPUs:    int(asks.VCPUs),
			Memory:  asks.RAM + asks.KeepCacheRAM + site.ReserveExtraRAM,
			Scratch: max(d.tmpSize(), d.imageSize()) + d.imageSize() + asks.KeepCacheDisk,
			GPUs:    int(d.gpu().DeviceCount),
		},
		User:        d.User,
		Image:       d.Image,
		ChecksLock:  true, // crunch-run cannot make a container Running that is not Locked.
		MaxAttempts: site.MaxDispatchAttempts,
		Partitions:  d.Scheduling.Partitions,
		Preemptible: d.Scheduling.Preemptible,
		Supervisor:  d.Scheduling.Supervisor,
		Command: slices.Concat([]string{site.CrunchRunCommand, "--runtime-engine=" + site.RuntimeEngine},
			site.CrunchRunArgumentsList, []string{d.UUID}),
		Env: u.environment(d.UUID),
	}
	limit := time.Duration(min(max(d.Scheduling.MaxRunTime, 0), maxSeconds)) * time.Second
	if limit = cmp.Or(limit, site.LSF.MaxRunTimeDefault); limit > 0 {
		spec.RunTime = limit + site.LSF.MaxRunTimeOverhead
	}
	if len(u.cluster.InstanceTypes) > 0 {
		spec.Unrunnable = misfit(u.cluster, d, spec.Size)
		spec.Fits = spec.Unrunnable == ""
	}
	return spec
}

// environment lets crunch-run reach the API, and lets users reach crunch-run.
func (u *Upstream) environment(id string) []string {
	secret := hmac.New(sha256.New, []byte(u.api.token))
	secret.Write([]byte(id))
	env := []string{
		"ARVADOS_API_HOST=" + u.api.host,
		"ARVADOS_API_TOKEN=" + u.api.token,
		"GatewayAuthSecret=" + hex.EncodeToString(secret.Sum(nil)),
	}
	if u.cluster.TLS.Insecure {
		env = append(env, "ARVADOS_API_HOST_INSECURE=1")
	}
	return env
}

func (d demand) checkRanges() error {
	for _, amount := range []struct {
		name       string
		value, max int64
	}{
		{"vcpus", d.Constraints.VCPUs, maxCount},
		{"the GPU device_count", d.gpu().DeviceCount, maxCount},
		{"ram", d.Constraints.RAM, maxBytes},
		{"keep_cache_ram", d.Constraints.KeepCacheRAM, maxBytes},
		{"keep_cache_disk", d.Constraints.KeepCacheDisk, maxBytes},
		{"the capacity of tmp mounts", d.tmpSize(), maxBytes},
		{"the size of the image", d.imageSize(), maxBytes},
	} {
		if amount.value < 0 || amount.value > amount.max {
			return fmt.Errorf("%s must be from 0 to %d", amount.name, amount.max)
		}
	}
	return nil
}

// tmpSize is the capacity of all tmp mounts, or -1 if that is out of range.
func (d demand) tmpSize() (sum int64) {
	for _, m := range d.Mounts {
		if m.Kind != "tmp" {
			continue
		}
		if m.Capacity < 0 || m.Capacity > maxBytes-sum {
			return -1
		}
		sum += m.Capacity
	}
	return sum
}

var portableDataHash = lazy.Regexp(`^[0-9a-f]{32}\+(\d+)$`)

// imageSize is estimated from the length of the image's manifest, which has
// about 80 bytes of names and 42 for each block.
func (d demand) imageSize() int64 {
	match := portableDataHash().FindStringSubmatch(d.Image)
	if match == nil {
		return 0
	}
	length, _ := strconv.ParseInt(match[1], 10, 40) // Too long gives the largest value, which is out of range.
	return max(length-80, 0) / 42 * keepBlock
}

// gpu reads either version's key, so that one program serves both.
func (d demand) gpu() gpuDemand {
	var gpu gpuDemand
	if d.Constraints.GPU != nil {
		gpu = *d.Constraints.GPU
	}
	if old := d.Constraints.CUDA; gpu.DeviceCount == 0 && old.DeviceCount > 0 {
		return gpuDemand{Stack: "cuda", DeviceCount: old.DeviceCount, Driver: old.Driver, Targets: []string{old.Capability}}
	}
	return gpu
}
