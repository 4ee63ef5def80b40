# Ships the lines of a file. The hash of each line is its document's ID.
filebeat.inputs:
  - type: filestream
    id: events
    paths: [/var/log/app/events.json]

processors:
  - fingerprint:
      fields: [message]
      target_field: "@metadata._id"

output.elasticsearch:
  hosts: ["http://127.0.0.1:9280"]
  index: logs-write

# Otherwise Filebeat chooses the index itself.
setup.ilm.enabled: false
setup.template.enabled: false
