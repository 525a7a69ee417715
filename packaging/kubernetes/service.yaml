# Runs the service in the cluster. Apply rbac.yaml first, and set the image to
# one built from the Dockerfile here. Commands run beside the service:
#   kubectl -n kube-dispatch exec kube-dispatch-0 -- kube-dispatch list
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
data:
  config.yml: |
    Kubernetes:
      DefaultImage: debian:stable-slim
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
spec:
  replicas: 1 # The queue has one writer.
  selector:
    matchLabels: {app.kubernetes.io/name: kube-dispatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kube-dispatch}
    spec:
      serviceAccountName: kube-dispatch
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          image: kube-dispatch
          imagePullPolicy: IfNotPresent
          command: [kube-dispatch, serve, --config, /etc/kube-dispatch/config.yml]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: KUBE_DISPATCH_STATE_DIR, value: /state/queue}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-dispatch}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: kube-dispatch}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
