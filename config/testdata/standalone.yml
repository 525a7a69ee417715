# The built-in queue, with most kinds of value.
PollInterval: 5s
StateDir: ~/queue
Log:
  Level: debug
  Format:
Management:
  Listen: 127.0.0.1:9009
  Token: 0123456789
  TLS: {Certificate: tls.crt, Key: ../tls.key}
LSF:
  ExtraBsubArguments: [-P, 0042, -app, no]
  MemoryPerSlot: no
  Routes:
    - MinMemory: 256 GB   # as LSF means it
      BsubArguments: [-q, bigmem]
    - Preemptible: true
      MaxRunTime: 1:30
      BsubArguments:
        - -q
        - spot
Limits:
  PendingJobs: 10_000
  SubmitsPerSecond: 2.5
  PendingTime: 2d
Hosts:
  small: &small
    CPUs: 32
    Memory: 128G
  gpu:
    CPUs: 64
    <<: *small
    GPUs: 4
Standalone:
  Retention: 0
  TES:
    AllowedDirectories: [/data]
Kubernetes:
  JobTemplate:
    metadata: {labels: {a: "1"}}
    spec: {backoffLimit: 0, suspend: true}
