# Set the image and the engine's URL. Then give serve a user with the role that "createonce roles upkeep" prints:
#   kubectl create secret generic createonce --from-file=password --from-file=ca.crt
apiVersion: apps/v1
kind: Deployment
metadata:
  name: createonce
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: createonce}
  template:
    metadata:
      labels: {app.kubernetes.io/name: createonce}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than --unready-for plus four times --retry-for.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: createonce}
      containers:
        - name: serve
          image: registry.example/createonce:latest
          env:
            - {name: CREATEONCE_URL, value: "https://engine:9200"}
            - {name: CREATEONCE_USERNAME, value: createonce}
            - {name: CREATEONCE_PASSWORD_FILE, value: /etc/createonce/password}
            - {name: CREATEONCE_CA_FILE, value: /etc/createonce/ca.crt}
            - {name: CREATEONCE_OBSERVE, value: "false"}
            - {name: CREATEONCE_JSON, value: "true"}
          ports:
            - {name: clients, containerPort: 9280}
            - {name: metrics, containerPort: 9281}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 6
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1600Mi}
            # Three times --max-in-flight-bytes, plus 50 MB.
            limits: {memory: 1600Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # With a subPath, a changed secret would not reach serve.
            - {name: credentials, mountPath: /etc/createonce, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credentials
          secret: {secretName: createonce, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: createonce
  labels: {app.kubernetes.io/name: createonce}
spec:
  selector: {app.kubernetes.io/name: createonce}
  ports:
    - {name: clients, port: 9280, targetPort: clients}
    - {name: metrics, port: 9281, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: createonce
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: createonce}
