#!/bin/bash
# User data for an image that has LSF in /opt/lsf, and mounts the shared directory.
# The cluster must admit dynamic hosts, and lsf.shared must name the resource "spot".
trap 'shutdown -h now' EXIT
. /opt/lsf/conf/profile.lsf || exit
{{if .Spot}}echo 'LSF_LOCAL_RESOURCES="[resource spot]"' >>"$LSF_ENVDIR/lsf.conf"{{end}}

# A node that is late must not join, since it may be about to be terminated.
[ "$(cut -d. -f1 /proc/uptime)" -lt {{.JoinSeconds}} ] || exit
"$LSF_SERVERDIR/lsf_daemons" start || exit

# Shut down after ten minutes with no job and no master. Each job has a res of its own.
cat >/run/cloud-nodes-watch <<'WATCH'
minutes=0
while [ $minutes -lt 10 ]; do
	sleep 60
	minutes=$((minutes + 1))
	if timeout 30 lsid >/dev/null 2>&1 || [ "$(pgrep -cx res)" -gt 1 ]; then minutes=0; fi
done
shutdown -h now
WATCH
setsid sh /run/cloud-nodes-watch </dev/null >/dev/null 2>&1 &
trap - EXIT
