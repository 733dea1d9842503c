global:
  scrape_interval: 5s

scrape_configs:
  - job_name: inrd
    static_configs:
      - targets: ["inrd:8080"]
