#!/usr/bin/awk -f
#BSUB -J table
#BSUB -m "node1"
#BSUB -oo table.tsv
BEGIN { print ENVIRON["LSB_JOBNAME"] "\t" ENVIRON["GREETING"] "\t" ENVIRON["OMP_NUM_THREADS"]; exit }
