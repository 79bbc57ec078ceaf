apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ruleweir
  labels:
    app.kubernetes.io/name: ruleweir
spec:
  replicas: 3
  serviceName: ruleweir-nodes
  # No node is ready while the broker is down, and that must not keep the next from starting.
  podManagementPolicy: Parallel
  # A volume whose drain did not finish still holds acknowledged messages.
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  selector:
    matchLabels:
      app.kubernetes.io/name: ruleweir
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ruleweir
    spec:
      # The drain's 5 minutes, 10 seconds for SIGTERM, and a margin.
      terminationGracePeriodSeconds: 330
      # The Service would add RULEWEIR_* variables, which are the engine's own options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount would open the token and the spool to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ruleweir
      containers:
        - name: ruleweir
          image: ruleweir:0.2.0
          # Named one by one, so that a node cannot start without the shared store.
          env:
            - name: RULEWEIR_BROKER
              valueFrom:
                secretKeyRef: {name: ruleweir, key: RULEWEIR_BROKER}
            - name: RULEWEIR_STORE
              valueFrom:
                secretKeyRef: {name: ruleweir, key: RULEWEIR_STORE}
          envFrom:
            - secretRef: {name: ruleweir}
          ports:
            - name: http
              containerPort: 8642
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [ruleweir, drain, --timeout, 5m]
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/ruleweir}
            - {name: rules, mountPath: /etc/ruleweir/rules, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: rules
          configMap: {name: ruleweir-rules}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ruleweir
  labels:
    app.kubernetes.io/name: ruleweir
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ruleweir
