#!/bin/bash
#BSUB -J merge
#BSUB -w "done(align) && done(chunk*)"
#BSUB -o merge.out
. ./facts
ls -d part* >merged.txt
