{{- if .Values.job.arguments }}
{{- $command := list "gpdask" }}
{{- range .Values.job.arguments }}
{{- /* Kubernetes would replace $(NAME) with a variable, even a secret one. */}}
{{- $command = append $command (ternary (toString .) (toJson .) (kindIs "string" .) | replace "$" "$$") }}
{{- if eq (toString .) "--detach" }}
{{- fail "This cluster would end with the command, so leave out --detach." }}
{{- end }}
{{- end }}
{{- $command = append $command "--scheduler=$(DASK_SCHEDULER_ADDRESS)" }}
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: {{ quote .Release.Name }}
spec:
  job:
    spec:
      {{- /* The operator's default would repeat a mistyped command for ever. */}}
      restartPolicy: Never
      {{- include "gpdask.pod" (dict "root" . "name" "job" "size" .Values.job "command" $command) | nindent 6 }}
  cluster:
    spec:
      {{- include "gpdask.cluster" . | nindent 6 }}
{{- end }}
