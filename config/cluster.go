package config

import "time"

// Cluster is the part of an Arvados config.yml that a dispatcher needs, with
// Arvados's defaults, and with old key names turned into the present ones.
// Where [Config] has a key of the same meaning, that one is in force.
type Cluster struct {
	// ID is the five characters that begin each of the cluster's uuids.
	ID string `config:"-"`
	// SHA256 is the hash of the file in hex, and ModTime is when it last
	// changed. Arvados's health check compares both across services.
	SHA256  string    `config:"-"`
	ModTime time.Time `config:"-"`

	SystemRootToken, ManagementToken Secret

	Services struct {
		Controller, Websocket struct{ ExternalURL string }
		// DispatchCloud is where the controller asks why a container waits.
		DispatchLSF, DispatchCloud struct {
			InternalURLs map[string]InternalURL
		}
	}
	TLS struct {
		Insecure bool
		// Certificate and Key are paths, with any "file://" taken off.
		Certificate, Key string
	}
	SystemLogs struct{ LogLevel, Format string }
	PostgreSQL struct {
		// Connection holds the libpq keywords that have a value.
		Connection map[string]Secret
	}
	Containers struct {
		CloudVMs                    struct{ PollInterval time.Duration }
		MinRetryPeriod              time.Duration
		MaxDispatchAttempts         int
		CrunchRunCommand            string
		CrunchRunArgumentsList      []string
		RuntimeEngine               string
		ReserveExtraRAM             int64
		LocalKeepBlobBuffersPerVCPU int
		PreemptiblePriceFactor      float64
		LSF                         struct {
			BsubSudoUser                          string
			BsubArgumentsList, BsubGPUArguments   []string
			MaxRunTimeOverhead, MaxRunTimeDefault time.Duration
		}
	}
	// InstanceTypes includes the twins that PreemptiblePriceFactor asks for.
	InstanceTypes map[string]InstanceType
}

// InternalURL is what an Arvados file says of one address of a service.
type InternalURL struct {
	// ListenURL is where to listen, if that is not the address itself.
	ListenURL string
}

// InstanceType is one kind of execution host in an Arvados cluster.
type InstanceType struct {
	VCPUs                              int
	RAM, IncludedScratch, AddedScratch int64
	Preemptible                        bool
	GPU                                GPU
	// FromCUDA is set if GPU was given under the key that Arvados had before
	// 3.1, when such a host also took work that needs no GPU.
	FromCUDA bool `config:"-"`
}

// GPU describes the devices of an InstanceType.
type GPU struct {
	Stack, DriverVersion, HardwareTarget string
	DeviceCount                          int
	VRAM                                 int64
}
