#BSUB -n 20
#BSUB -o /dev/null
. ./facts
