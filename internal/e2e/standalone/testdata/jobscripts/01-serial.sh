#!/bin/bash
#BSUB -J serial
#BSUB -o serial.%J.out
#BSUB -e serial.%J.err
#BSUB -W 10

. ./facts
echo "I am $LSB_JOBNAME"
echo "a warning" >&2
