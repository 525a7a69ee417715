#!/bin/sh
#BSUB -J sum[1-2]
#BSUB -i input.%I
#BSUB -oo sum.%I
. ./facts
tr a-z A-Z
