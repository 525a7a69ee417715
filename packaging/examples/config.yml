# Settings that Arvados has no key for. Copy this to /etc/lsf-dispatch/config.yml,
# keep what you need, and name it in /etc/lsf-dispatch/environment.
# docs/configuration.md lists every key.

Arvados: /etc/arvados/config.yml

Limits:
  # What is over a limit waits in Arvados, in order of priority.
  PendingJobs: 2000
  # Workflow runners at once. Keep it below the slots that you can get.
  Supervisors: 20

LSF:
  ExtraBsubArguments: [-P, genomics]
  Routes:
    - MinMemory: 256G
      BsubArguments: [-q, bigmem]
    - MinGPUs: 1
      BsubArguments: [-q, gpu]
