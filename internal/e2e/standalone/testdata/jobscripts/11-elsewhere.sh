#!/bin/bash -e
# BSUB -cwd work
  #BSUB -o old.log
. "$TOP/facts"
echo "added to the log"
false
#BSUB -n 2
echo "never said"
