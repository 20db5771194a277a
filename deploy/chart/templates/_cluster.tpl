{{/* The spec of a DaskCluster. */}}
{{- define "gpdask.cluster" -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,51}[a-z0-9])?$" .Release.Name) }}
{{- fail "The release's name must start with a letter and hold no dot, as it names a service." }}
{{- end }}
{{- /* kubectl port-forward arrives on loopback. `dask scheduler` takes only one host. */}}
{{- $options := dict "host" (list "$(POD_IP)" "127.0.0.1") "port" 8786 "dashboard" false "dashboard_address" "$(POD_IP):8787" }}
{{- $scheduler := list "dask" "spec" "--spec" (toJson (dict "cls" "distributed.Scheduler" "opts" $options)) }}
{{- $workers := .Values.workers }}
{{- $worker := list "dask" "worker" "$(DASK_SCHEDULER_ADDRESS)" "--name=$(DASK_WORKER_NAME)" "--host=$(POD_IP)" "--no-dashboard" "--dashboard-address=127.0.0.1:0" (print "--nthreads=" $workers.cores) (print "--memory-limit=" $workers.memory) -}}
scheduler:
  spec:
    {{- include "gpdask.pod" (dict "root" . "name" "scheduler" "size" .Values.scheduler "command" $scheduler) | nindent 4 }}
  service:
    type: ClusterIP
    selector:
      dask.org/cluster-name: {{ quote .Release.Name }}
      dask.org/component: scheduler
    {{- /* The operator looks for both by name. */}}
    ports:
      - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
      - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
worker:
  replicas: {{ $workers.replicas }}
  spec:
    {{- include "gpdask.pod" (dict "root" . "name" "worker" "size" $workers "command" $worker) | nindent 4 }}
{{- end }}
