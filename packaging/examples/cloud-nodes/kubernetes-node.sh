#!/bin/bash
# User data for an image that has kubeadm and a container runtime. It goes with
#   JoinDetails: [kubeadm, token, create, --ttl, 15m, --print-join-command]
trap 'shutdown -h now' EXIT
{{if .Spot}}echo 'KUBELET_EXTRA_ARGS=--node-labels=karpenter.sh/capacity-type=spot' >/etc/default/kubelet{{end}}

# A node that is late must not join, since it may be about to be terminated.
left=$(({{.JoinSeconds}} - $(cut -d. -f1 /proc/uptime)))
[ "$left" -gt 0 ] && timeout "$left" sh -c {{quote .JoinDetails}} || exit

# Shut down after ten minutes with no API server, and no pod but the system's.
# Add the namespaces of your own DaemonSets below.
cat >/run/cloud-nodes-watch <<'WATCH'
minutes=0
while [ $minutes -lt 10 ]; do
	sleep 60
	minutes=$((minutes + 1))
	if kubectl --kubeconfig /etc/kubernetes/kubelet.conf --request-timeout 30s get --raw /version >/dev/null ||
		! pods=$(crictl pods --state ready) || echo "$pods" | tail -n +2 | grep -Eqv ' (kube-system|kube-flannel|calico-system) '; then minutes=0; fi
done
shutdown -h now
WATCH
setsid sh /run/cloud-nodes-watch </dev/null >/dev/null 2>&1 &
trap - EXIT
