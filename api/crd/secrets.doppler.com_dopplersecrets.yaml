---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: dopplersecrets.secrets.doppler.com
spec:
  group: secrets.doppler.com
  names:
    kind: DopplerSecret
    listKind: DopplerSecretList
    plural: dopplersecrets
    singular: dopplersecret
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: DopplerSecret keeps a Secret in step with a Doppler config.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says what to download, and where to put it.
            properties:
              config:
                type: string
              expirationSeconds:
                description: ExpirationSeconds is the life of the Kubernetes token
                  for OIDC, 600 by default.
                format: int64
                type: integer
              format:
                description: Format puts the whole download under the key DOPPLER_SECRETS_FILE.
                enum:
                - json
                - dotnet-json
                - env
                - yaml
                - docker
                type: string
              host:
                default: https://api.doppler.com
                type: string
              identity:
                description: Identity is a Doppler service account identity, for OIDC.
                type: string
              managedSecret:
                description: ManagedSecret is the Secret to write.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                  name:
                    type: string
                  namespace:
                    type: string
                  type:
                    default: Opaque
                    description: Any type but Opaque gets only the values that a processor
                      names.
                    enum:
                    - Opaque
                    - kubernetes.io/tls
                    - kubernetes.io/service-account-token
                    - kubernetes.io/dockercfg
                    - kubernetes.io/dockerconfigjson
                    - kubernetes.io/basic-auth
                    - kubernetes.io/ssh-auth
                    - bootstrap.kubernetes.io/token
                    type: string
                required:
                - name
                type: object
              nameTransformer:
                enum:
                - upper-camel
                - camel
                - lower-snake
                - tf-var
                - dotnet-env
                - lower-kebab
                type: string
              processors:
                additionalProperties:
                  description: Processor decodes or renames one value.
                  properties:
                    asName:
                      type: string
                    type:
                      default: plain
                      enum:
                      - plain
                      - base64
                      type: string
                  type: object
                default: {}
                description: Processors are keyed by the name after any transformer.
                type: object
              project:
                type: string
              resyncSeconds:
                default: 60
                description: ResyncSeconds is the time between polls. Below zero there
                  are none.
                format: int64
                type: integer
              secrets:
                description: Secrets limits the download to these names.
                items:
                  type: string
                type: array
              tokenSecret:
                description: TokenSecret has the key serviceToken, or the key identity.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - name
                type: object
              verifyTLS:
                default: true
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: give exactly one of tokenSecret and identity
              rule: has(self.tokenSecret) != has(self.identity)
          status:
            description: Status is the result of the last poll.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
            required:
            - conditions
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
