# Ships OTLP log records. The attribute "elasticsearch.document_id" of each record is its document's ID.
# If the index is no data stream, give the records' scope the attribute "elastic.mapping.mode" with the value "raw".
receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:4318

exporters:
  elasticsearch:
    endpoint: http://127.0.0.1:9280
    logs_index: logs-write
    logs_dynamic_id:
      enabled: true

service:
  pipelines:
    logs:
      receivers: [otlp]
      exporters: [elasticsearch]
  telemetry:
    metrics:
      level: none
