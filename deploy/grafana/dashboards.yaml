apiVersion: 1
providers:
  - name: Afterword
    type: file
    options:
      path: /var/lib/afterword
