#!/bin/bash
#BSUB -J "align[1-4]%2"
#BSUB -o logs/align.%J.%I.out
#BSUB -e logs/align.%J.%I.err
. ./facts
sed -n "${LSB_JOBINDEX}p" samples.txt
mkdir "part$LSB_JOBINDEX"
