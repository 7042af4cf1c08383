apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, worker.yaml, api.yaml]
images:
  - {name: afterword, newName: afterword, newTag: 0.1.0}
