#!/usr/bin/env bash
# A sweep through a real one-node Slurm on loopback, with one job requeued while it trains.
# Needs root and Debian's slurm-wlm and munge. Run it from the checkout: tests/slurm.sh
set -euo pipefail
export PYTHONPATH=$PWD PATH=$PWD/.venv/bin:$PATH
work=$(mktemp -d) && chmod 755 "$work" && cd "$work" && mkdir state spool
export SLURM_CONF=$work/slurm.conf PLANTBENCH_CACHE=$work/cache
trap 'scancel --user=root; kill $(jobs -p)' EXIT

cat > slurm.conf <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES State=UP
EOF
mungekey --create --keyfile=munge.key
munged --foreground --force --key-file=munge.key --socket="$work/munge.socket" --seed-file=seed --pid-file=munge.pid &>munge.log &
sleep 1
slurmctld -D &>slurmctld.log &
slurmd -D -N localhost &>slurmd.log &
timeout 60 bash -c 'until sinfo 2>/dev/null | grep -q idle; do sleep 1; done'

python -c "import plantbench; plantbench.simulate_trays('trays', species=3, images=3, scale=0.1)"
run=(plantbench run experiment=species data.root=trays model._target_=tests.own_models.Tiny data.size=24 cv.folds=2
  trainer.max_steps=1200 threads=1)
timeout 400 "${run[@]}" -m 'cv.only=range(2)' hydra/launcher=slurm hydra.launcher.cpus_per_task=1 out=cluster &
sweep=$!
timeout 120 bash -c 'until test -e cluster/fold-0/history.csv; do sleep 0.2; done'
job=$(squeue --noheader --array --format=%i | grep '_0$')
scontrol requeue "$job"
wait "$sweep"

scontrol show job "$job" | grep -o 'Restarts=1'
grep -rh "resumes after step" cluster/.sweeps
"${run[@]}" out=alone >/dev/null
python -c "
from plantbench import Run
assert Run('cluster').scores['complete'] and Run('cluster').predictions.equals(Run('alone').predictions)
print('The requeued sweep equals the uninterrupted run.')"
