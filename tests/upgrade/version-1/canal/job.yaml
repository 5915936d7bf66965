source:
  type: kafka
  topic: ${TOPIC}
  properties.bootstrap.servers: ${KAFKA_BOOTSTRAP}
  properties.group.id: ${GROUP}
  format: canal-json
sink:
  type: oceanbase
  url: ${URL}
  username: ${OCEANBASE_USER}
  password: ${OCEANBASE_PASSWORD}
  schema-name: ${DATABASE}
