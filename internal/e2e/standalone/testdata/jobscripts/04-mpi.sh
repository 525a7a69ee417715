#!/bin/bash
#BSUB -J "mpi run"
#BSUB -n 8
#BSUB -R "span[ptile=4]"
#BSUB -o mpi.out
. ./facts
echo "$LSB_JOBNAME" >name.txt
