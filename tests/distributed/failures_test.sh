#!/usr/bin/env bash
# failures_test.sh JOB
# A failure of one rank ends the job with a message, and the job resumes at another size.
set -euo pipefail
job=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
checkpoint=$scratch/checkpoint
export OMPI_MCA_odls_base_sigkill_timeout=0 # By default, ending a job takes mpirun two seconds.

# expect STATUS WORDS RANKS [MISHAP RANK]. STATUS is a pattern, and WORDS a regular expression.
expect() {
  local status=0
  JOB_SECONDS=60 "$(dirname "$0")/mpirun_here" "$3" "$job" "$checkpoint" "${@:4}" \
    >"$scratch/said" 2>&1 || status=$?
  if [[ ! $status =~ ^($1)$ || $status == 124 ]] || ! grep -Eq "$2" "$scratch/said"; then
    cat "$scratch/said"
    echo "FAILED: $3 ranks with '${*:4}' ended with status $status; expected $1 and: $2"
    exit 1
  fi
}

# survives RANKS MISHAP RANK STATUS WORDS RANKS-AFTERWARDS
survives() {
  rm -f "$checkpoint"
  expect "$4" "$5" "$1" "$2" "$3"
  expect 0 "$6 ranks start at step 10$" "$6"
}

failure='[1-9][0-9]*'
survives 3 throw 1 1 'error: the sky is falling' 2
survives 2 kill 1 137 'rank 1 .* on signal 9' 3
survives 3 kill-while-saving 0 153 'rank 0 .* on signal 25' 1
survives 2 skip-half-a-pass 1 1 'an earlier error left rank 1 out of step' 3
survives 3 return 2 "$failure" 'rank 0 is starting a backward pass.*but rank 2 is leaving the world' 2
survives 2 exit 0 "$failure" 'process rank 0' 2
expect 1 'where rank 0 has "layers.0.bias" of \[30\].*rank 2 has "layers.0.bias" of \[31\]' \
  3 other-model 2
rm "$checkpoint"
expect 0 'the weights are off by' 2 own-mpi
