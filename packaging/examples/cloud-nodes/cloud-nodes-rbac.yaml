# The rights that cloud-nodes needs. Bind this role to the user of its kubeconfig.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cloud-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
