{{/* The spec of a pod. Takes root, name, size (cores and memory) and command. */}}
{{- define "gpdask.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ int64 $values.user }}
  runAsGroup: {{ int64 $values.group }}
  fsGroup: {{ int64 $values.group }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range list "imagePullSecrets" "serviceAccountName" "nodeSelector" "tolerations" }}
{{- if get $values . }}
{{ . }}: {{ get $values . | toJson }}
{{- end }}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with $values.volumeClaim }}
  - {name: data, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
containers:
  - name: {{ .name }}
    image: {{ required "Set image to one built from deploy/Dockerfile." $values.image | quote }}
    imagePullPolicy: {{ $values.imagePullPolicy }}
    command: {{ toJson .command }}
    {{- /* Without a claim this is read-only, so no results are written where they would be lost. */}}
    workingDir: /data
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    resources:
      requests: {cpu: {{ quote .size.cores }}, memory: {{ .size.memory }}}
      limits: {memory: {{ .size.memory }}}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      {{- if $values.volumeClaim }}
      - {name: data, mountPath: /data}
      {{- end }}
    {{- with $values.s3Secret }}
    envFrom:
      - secretRef: {name: {{ quote . }}}
    {{- end }}
    env:
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      {{- /* Each of a worker's threads runs a task, so no library may start threads of its own. */}}
      {{- range list "OMP" "OPENBLAS" "MKL" "NUMBA" }}
      - {name: {{ . }}_NUM_THREADS, value: "1"}
      {{- end }}
      - {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']"}
      {{- if eq .name "job" }}
      {{- /* The scheduler's node may still be fetching the image. */}}
      - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 15 minutes}
      {{- end }}
    {{- if eq .name "scheduler" }}
    ports:
      - {name: tcp-comm, protocol: TCP, containerPort: 8786}
      - {name: http-dashboard, protocol: TCP, containerPort: 8787}
    readinessProbe:
      httpGet: {path: /health, port: http-dashboard}
      timeoutSeconds: 10
      failureThreshold: 30
    {{- end }}
{{- end }}
