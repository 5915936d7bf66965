# enrichd on Kubernetes, scaled on its group's lag by KEDA. Set the image and the hosts, then:
#
#   kubectl create configmap enrichd-job --from-file=job.sql=config/reference-job.sql
#   kubectl create secret generic enrichd --from-literal=db2-password=... --from-literal=oceanbase-password=...
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: enrichd
spec:
  selector:
    matchLabels: { app: enrichd }
  strategy:
    # One new copy at a time, and the old ones stay until it is ready: a wrong password stops the rollout.
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: enrichd }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      # Longer than shutdown.timeout, so that a stopping copy flushes and commits.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: enrichd
          image: registry.example.com/enrichd:0.1.0
          args: [run]
          env:
            - { name: ENRICHD_JOB, value: /etc/enrichd/job.sql }
            - { name: ENRICHD_HTTP_LISTEN, value: "0.0.0.0:9464" }
            - { name: ENRICHD_LOG_FORMAT, value: json }
            - { name: ENRICHD_SHUTDOWN_TIMEOUT, value: 25s }
            - { name: ENRICHD_DEAD_LETTER_TOPIC, value: events-dead-letters }
            - { name: KAFKA_BOOTSTRAP, value: "kafka:9092" }
            - { name: TOPIC, value: events }
            - { name: GROUP, value: enrichd-oceanbase }
            - { name: DB2_URL, value: "jdbc:db2://db2:50000/DT_TEST" }
            - { name: DB2_USER, value: db2inst1 }
            - { name: ENRICHD_TABLE__SIDE__PASSWORD_FILE, value: /run/secrets/enrichd/db2-password }
            - { name: ENRICHD_TABLE__SINK__CONNECTOR, value: oceanbase }
            - { name: ENRICHD_TABLE__SINK__URL, value: "jdbc:mysql://oceanbase:2881/test" }
            - { name: ENRICHD_TABLE__SINK__USERNAME, value: root@test }
            - { name: ENRICHD_TABLE__SINK__PASSWORD_FILE, value: /run/secrets/enrichd/oceanbase-password }
            - { name: ENRICHD_TABLE__SINK__TABLE_NAME, value: enriched }
            - { name: ENRICHD_TABLE__SINK__PRIMARY_KEY, value: ID }
          ports:
            - { name: http, containerPort: 9464 }
          # An outage makes a copy unready, never unhealthy: a restart would not end the outage.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            failureThreshold: 4
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            # Add twice the size of each ALL table: a reload holds the old rows and the new.
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: job, mountPath: /etc/enrichd, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/enrichd, readOnly: true }
      volumes:
        - name: job
          configMap: { name: enrichd-job }
        - name: secrets
          secret: { secretName: enrichd }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: enrichd
spec:
  scaleTargetRef: { name: enrichd }
  minReplicaCount: 1
  # A copy beyond the number of partitions would have no work.
  maxReplicaCount: 6
  triggers:
    - type: kafka
      metadata:
        # KEDA's own pod connects, so give a name that resolves from its namespace.
        bootstrapServers: kafka.default.svc:9092
        topic: events
        consumerGroup: enrichd-oceanbase
        lagThreshold: "100000"
        # More copies do not help a partition that an outage has paused.
        excludePersistentLag: "true"
