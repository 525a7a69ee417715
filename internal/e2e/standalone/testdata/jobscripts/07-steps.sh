#!/bin/bash
#BSUB -J chunk[1-6:3,9]
#BSUB -o logs/chunk.%I
. ./facts
seq "$LSB_JOBINDEX" $((LSB_JOBINDEX + LSB_JOBINDEX_STEP - 1))
