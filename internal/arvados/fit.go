package arvados

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
)

// misfit says why no instance type can hold a container, or returns "". Its
// texts are Arvados's own, which users and their scripts know.
func misfit(cluster *config.Cluster, d demand, size dispatch.Size) string {
	gpu := d.gpu()
	if gpu.Stack != "" && gpu.Stack != "cuda" && gpu.Stack != "rocm" {
		return fmt.Sprintf("Invalid GPU stack %.50q, expected to be blank or one of 'cuda' or 'rocm'", gpu.Stack)
	}
	// GPUs are matched apart, by their kind as well as their number.
	need := hostsize.Size{CPUs: size.CPUs, Memory: hostMemory(size, cluster.Containers.LocalKeepBlobBuffersPerVCPU), Scratch: size.Scratch}
	for _, t := range cluster.InstanceTypes {
		// Up to Arvados 3.0, a host with GPUs also took work that needs none.
		anyGPU := t.FromCUDA && d.Constraints.GPU == nil && gpu.DeviceCount == 0
		host := hostsize.Size{CPUs: t.VCPUs, Memory: t.RAM, Scratch: t.IncludedScratch + t.AddedScratch}
		if hostsize.On(need, host) == hostsize.Fits && t.Preemptible == d.Scheduling.Preemptible && (anyGPU || gpu.fits(t.GPU)) {
			return ""
		}
	}
	return "constraints not satisfiable by any configured instance type"
}

// hostMemory adds the local storage process and its buffers, and leaves a
// twentieth of the host to its system.
func hostMemory(size dispatch.Size, buffersPerCPU int) int64 {
	need := size.Memory
	if buffersPerCPU > 0 {
		need += 220*mebibyte + int64(buffersPerCPU)*int64(size.CPUs)*keepBlock*11/10
	}
	return need * 100 / 95
}

func (d gpuDemand) fits(host config.GPU) bool {
	switch {
	case host.Stack != d.Stack || int64(host.DeviceCount) < d.DeviceCount || host.VRAM != 0 && host.VRAM < d.VRAM:
		return false
	case d.DeviceCount == 0:
		return true
	case !atLeast(host.DriverVersion, d.Driver):
		return false
	case d.Stack == "cuda" && len(d.Targets) == 1:
		return atLeast(host.HardwareTarget, d.Targets[0])
	}
	return slices.Contains(d.Targets, host.HardwareTarget)
}

// atLeast compares versions as Arvados does, as fractions: 12.10 is below 12.2.
func atLeast(version, least string) bool {
	have, err1 := strconv.ParseFloat(version, 64)
	need, err2 := strconv.ParseFloat(least, 64)
	return err1 == nil && err2 == nil && have >= need
}
