#!/usr/bin/env bash
#BSUB -n2 -P genome_lab -G team1 -M2GB -R 'select[mem>2GB]' -Jpacked -o packed.log
set -euo pipefail
. ./facts
for stream in 1 2 1 2; do echo "to $stream" >&$stream; done
