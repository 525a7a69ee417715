# Runs the service in the cluster. Apply rbac.yaml first, and set the image to
# where you have put the one from `make image`. Then, to use it from outside:
#   export KUBE_DISPATCH_TOKEN=$(kubectl -n kube-dispatch exec kube-dispatch-0 -- kube-dispatch token create $USER --role run)
#   kubectl -n kube-dispatch port-forward service/kube-dispatch 9443 &
#   kube-dispatch --server https://127.0.0.1:9443 list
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
apiVersion: v1
kind: Service
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
spec:
  selector: {app.kubernetes.io/name: kube-dispatch}
  ports:
    # For commands. A token from `token create` also proves the service's identity.
    - {name: https, port: 9443, targetPort: https}
    # For the page, TES and Prometheus. It has tokens but no TLS: see Management.TLS.
    - {name: http, port: 9009, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kube-dispatch
  namespace: kube-dispatch
spec:
  replicas: 1 # The queue has one writer.
  serviceName: kube-dispatch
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
          image: localhost/kube-dispatch:latest
          imagePullPolicy: IfNotPresent
          command: [kube-dispatch, serve, --config, /etc/kube-dispatch/config.yml]
          args: [--listen, ":9009", --remote-listen, ":9443"]
          ports:
            - {name: https, containerPort: 9443}
            - {name: http, containerPort: 9009}
          # The page's own files need no token. The probes do not ask for health: a
          # restart mends no fault of the cluster, and users must still be told of it.
          startupProbe: # An upgrade of a big queue takes a while.
            httpGet: {path: /ui/, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /ui/, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /ui/, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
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
