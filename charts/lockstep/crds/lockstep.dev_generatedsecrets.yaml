---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: generatedsecrets.lockstep.dev
spec:
  group: lockstep.dev
  names:
    kind: GeneratedSecret
    listKind: GeneratedSecretList
    plural: generatedsecrets
    singular: generatedsecret
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: GeneratedSecret makes a Secret of the same name, with values
          that are generated once. The Secret outlives it.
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
            description: Spec says what to generate.
            properties:
              keys:
                additionalProperties:
                  description: Generator is exactly one way to make a value.
                  maxProperties: 1
                  minProperties: 1
                  properties:
                    bytes:
                      description: Bytes is random bytes, as text.
                      properties:
                        encoding:
                          description: Encoding is hex by default.
                          enum:
                          - hex
                          - base64
                          type: string
                        length:
                          description: Length is the number of bytes before encoding,
                            32 by default.
                          maximum: 1024
                          minimum: 8
                          type: integer
                      type: object
                    keyPair:
                      description: KeyPair is a private key, and its public key under
                        KEY.pub.
                      properties:
                        algorithm:
                          description: Algorithm is ed25519 by default. ecdsa is P-256,
                            and rsa has 3072 bits.
                          enum:
                          - ed25519
                          - ecdsa
                          - rsa
                          type: string
                        format:
                          description: 'Format is pem (PKCS #8 and PKIX) by default.'
                          enum:
                          - ssh
                          - pem
                          type: string
                      type: object
                    password:
                      description: Password is random text.
                      properties:
                        alphabet:
                          description: Alphabet has the characters to choose from.
                            The default is letters and digits.
                          pattern: ^[!-~]{10,94}$
                          type: string
                        length:
                          description: Length is 32 by default.
                          maximum: 1024
                          minimum: 8
                          type: integer
                      type: object
                    uuid:
                      description: UUID is a random UUID.
                      type: object
                  type: object
                description: Keys says how each value is made. Changing a generator
                  leaves its value as it is until the next rotation.
                maxProperties: 32
                minProperties: 1
                type: object
                x-kubernetes-validations:
                - message: a key can have only letters, digits, '-', '_' and '.'
                  rule: self.all(k, k.matches('^[-_a-zA-Z0-9][-._a-zA-Z0-9]{0,200}$'))
                - message: a key pair takes the key KEY.pub too
                  rule: self.all(k, !has(self[k].keyPair) || !((k + '.pub') in self))
              template:
                description: Template is the rest of the Secret.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  data:
                    additionalProperties:
                      type: string
                    description: Data maps derived keys to Go templates over the generated
                      values, with the Sprig functions.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: a key can have only letters, digits, '-', '_' and '.'
                      rule: self.all(k, k.matches('^[-._a-zA-Z0-9]{1,253}$'))
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                  type:
                    type: string
                type: object
            required:
            - keys
            type: object
            x-kubernetes-validations:
            - message: a key cannot be both generated and derived
              rule: '!has(self.template) || !has(self.template.data) || self.template.data.all(k,
                !(k in self.keys))'
          status:
            default:
              observedGeneration: -1
            description: Status is the result of the last attempt.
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
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              copy:
                description: Copy is the values, encrypted under the operator's key.
                  It brings a deleted Secret back.
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedRotation:
                description: ObservedRotation is the value of the annotation lockstep.dev/rotate
                  at that attempt.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
