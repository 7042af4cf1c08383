global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: afterword-worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
  - job_name: afterword-api
    dns_sd_configs:
      - names: [api]
        type: A
        port: 9464
