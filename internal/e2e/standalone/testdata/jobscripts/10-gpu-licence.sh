#!/bin/bash
#BSUB -J train
#BSUB -gpu "num=2:mode=exclusive_process"
#BSUB -R "select[ncpus>=8]"
#BSUB -R "rusage[matlab=1:mem=1GB]"
#BSUB -app deep
#BSUB -B
#BSUB -N
#BSUB -o train.out
. ./facts
echo trained
