image:
  # Required: where you pushed the image built from deploy/Dockerfile.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2
# Processes in each replica. Give each one core.
workers: 1
# How long a replica may take to answer what it has accepted, once told to stop.
graceSeconds: 20
# The address at which people reach the screens.
publicUrl: ""

database:
  # Secrets that each hold a postgresql:// URL under the key `url`. Only the migration job
  # is given the owner's.
  serviceSecret: fuseone-database
  ownerSecret: fuseone-database-owner
  # The role in the service's URL, to which the migration job grants what it needs.
  serviceRole: fuseone_service

keys:
  # A Secret with the files that `fuseone key create` makes.
  secret: fuseone-keys

policies:
  # Give one of these: a ConfigMap of your own, or the pack's texts by file name.
  configMap: ""
  files: {}

service:
  type: ClusterIP
  port: 8400

# Model gateways, each with a Service of its own on port 8402. For example:
#   support:
#     secret: support-gateway  # OPENAI_API_KEY and ANTHROPIC_API_KEY; without --hold-keys, FUSEONE_TOKEN
#     agent: support           # the gateway's name by default
#     replicas: 2
#     args: [--hold-keys]      # the default; replace it to give other flags
gateways: {}

# More settings, as entries of a container's `env`.
env: []

resources:
  requests:
    cpu: "1"
    memory: 512Mi
  limits:
    memory: 1Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
