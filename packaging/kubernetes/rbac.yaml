# The namespace that tasks run in, and the least that kube-dispatch may do.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-dispatch
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, watch, delete]
  # patch stops a running pod and keeps its log; delete removes one that has
  # lost its Job or its node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only events tell of a quota or a failed mount.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # A task's environment. The Secret is never read back, and goes with its Job.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Optional: finds pods stuck at their memory limit.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # Optional: lets `check` tell what a quota demands of tasks.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-dispatch}
subjects:
  - {kind: ServiceAccount, name: kube-dispatch, namespace: kube-dispatch}
---
# Optional: tells a task that no node can hold from one that must wait its
# turn. Without it, declare Hosts in the settings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-dispatch-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # What they hold of a node is never free for a task.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-dispatch-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-dispatch-nodes}
subjects:
  - {kind: ServiceAccount, name: kube-dispatch, namespace: kube-dispatch}
