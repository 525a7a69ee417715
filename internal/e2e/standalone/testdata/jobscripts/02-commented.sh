#!/bin/sh
### General options
### -- the queue --
#BSUB -q long          # short jobs go to normal
### -- the cores, all on one host --
#BSUB -n 4
#BSUB -R "span[hosts=1] rusage[mem=200]"
### -- kill it above this --
#BSUB -M 300
### -- hh:mm --
#BSUB -W 24:00
##BSUB -u somebody@example.org
#BSUB -oo Output_%J.out
#BSUB -eo Output_%J.err

. ./facts
echo threads >threads.txt
